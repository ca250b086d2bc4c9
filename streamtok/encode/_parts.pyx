"""This kernel runs the stages that come before the scanners, and so turns a text into parts for the engine.

A part is an added token, or characters that are ready for the scanners. Those point into the caller's string, unless a
stage changes them. The stages may call Python, so they run on the calling thread, and the rest can go to any thread.
"""

cimport cython
from cpython cimport array
from cpython.unicode cimport PyUnicode_Substring
from libc.stdint cimport uint32_t

from streamtok.encode._added cimport Search, new_search
from streamtok.encode._basics cimport Span
from streamtok.encode._engine cimport TEXT, TOKEN, Engine, Part, Task, add_part, run_whole
from streamtok.encode._finder cimport Match
from streamtok.encode._text cimport Chars, Marks, char_of, chars_of, no_marks, repair, slice_of
from streamtok.encode._turns cimport TurnCache
from streamtok.encode._veto cimport Veto
from streamtok.encode._workspace cimport Workspace

from array import array as new_array

from streamtok.encode.marking import of_splitters
from streamtok.encode.splitters.splitter import Place
from streamtok.encode.traced import Traced

cdef array.array NO_IDS = new_array("I")
cdef object FIRST = Place.FIRST, LATER = Place.LATER, AFTER_CUT = Place.AFTER_CUT


cdef struct Stretch:  # The normalized text between two raw tokens, within a string.
    Chars chars  # Of the whole string.
    Py_ssize_t start, stop
    bint is_first, continues


@cython.final
cdef class Preparer:
    """Encodes text with one set of `Stages`. A stage that has nothing to do is None here, and is not called.

    Its methods take a text, whether that `continues` after a safe cut, a `Veto` for that very text, and a salt.
    """

    def __cinit__(self, stages, Engine engine not None, TurnCache turns):
        self.stages, self.chain, self.engine, self.turns = stages, stages.splitter.chain, engine, turns
        self.split_special_tokens, self.needs_origins = stages.split_special_tokens, stages.needs_origins
        self.raw_tokens = stages.raw_tokens.kernel
        marking = stages.normalizer.marking
        if stages.normalized_tokens.longest:
            self.normalized_tokens, marking = stages.normalized_tokens.kernel, None
        if stages.splitter.leading:
            marking = of_splitters(stages.splitter.leading)
            self.lead = None if marking else stages.splitter.apply
        if stages.normalizer.steps and (stages.splitter.leading or not marking):
            self.normalize, self.find_change = stages.normalizer.apply, stages.normalizer.find_change
        marker, before_first, before_later, doubles = marking or (" ", False, False, False)
        self.marking = Marking(ord(marker), before_first, before_later, doubles)

    def encode(self, text, bint continues=False, Veto veto=None, salt=None):
        """The ids as an array."""
        cdef Task task
        cdef array.array ids = array.clone(NO_IDS, 0, False)
        cdef Workspace work = self.engine.take()
        try:
            self.run(work, &task, text, continues, veto, salt)
            if work.count:
                array.extend_buffer(ids, <char *>work.ids.data, work.count)
            return ids
        finally:
            self.engine.give_back(work)

    def encode_to_list(self, text, bint continues=False, Veto veto=None, salt=None):
        """The ids as a list."""
        cdef Task task
        cdef Workspace work = self.engine.take()
        try:
            self.run(work, &task, text, continues, veto, salt)
            return self.engine.ints.make_list(<uint32_t *>work.ids.data, work.count)
        finally:
            self.engine.give_back(work)

    cdef list run(self, Workspace work, Task *task, text, bint continues, Veto veto, salt):
        """Leave the parts in the task and their ids in the workspace. Return the objects that the parts point into."""
        cdef list sources = []
        cdef bint keeps = self.turns is not None and (self.turns.serves_all or salt)
        task[0] = Task(work.parts, 0, 0, self.lead is None)
        try:
            self.add(task, sources, text, continues, veto)
        finally:
            work.parts = task.parts
        if keeps:
            work.scope = <Py_ssize_t>hash(salt or "")
        keeps &= task.count > 1
        if keeps:
            self.turns.recall(task, sources, self.chain, work.scope)
        run_whole(work, self.chain, task)
        if keeps:
            self.turns.remember(task, <char *>work.ids.data, work.count, self.chain, work.scope)
        if veto is not None and veto.watched:
            watched = veto.count_watched(<uint32_t *>work.ids.data, work.count)
            veto.was_bypassed = watched and watched > watched_tokens(veto, task)
        return sources

    cdef int add(self, Task *task, list sources, text, bint continues, Veto veto) except -1:
        """Add the parts of a text to a task, and to `sources` the objects that they point into."""
        cdef str whole = repair(text) if veto is None else veto.text
        cdef Stretch stretch = Stretch(chars_of(whole), 0, 0, True, continues)
        cdef Search search = new_search(0, len(whole), self.split_special_tokens)
        cdef Py_ssize_t unchanged = len(whole) if self.normalize is None else -1  # The text is normal up to here.
        cdef bint goes_on = True
        if self.needs_origins:
            return add_traced(task, sources, self.stages.trace(whole, continues, veto))
        sources.append(whole)
        while goes_on:
            goes_on = self.raw_tokens.advance(&search, whole, veto)
            if search.start > search.plain:
                stretch.start, stretch.stop, stretch.is_first = search.plain, search.start, search.plain == 0
                if unchanged < stretch.start and self.find_change is not None:
                    unchanged = self.find_change(whole, stretch.start)
                if unchanged < stretch.stop:
                    add_changed(self, task, sources, whole, stretch, veto)
                else:
                    add_normalized(self, task, sources, whole, &stretch, veto)
            if search.stop > search.start:
                add_token(task, search.id, Span(search.start, search.stop))
        return 0


cdef size_t watched_tokens(Veto veto, const Task *task) noexcept:
    cdef const Part *parts = <Part *>task.parts.data
    cdef size_t i, found = 0
    for i in range(task.count):
        if parts[i].kind == TOKEN:
            found += veto.count_watched(&parts[i].token, 1)
    return found


cdef int add_changed(Preparer preparer, Task *task, list sources, str whole, Stretch stretch, Veto veto) except -1:
    """Add a stretch that must pass the normalizer."""
    cdef bint continues = stretch.continues and stretch.is_first
    cdef str raw = PyUnicode_Substring(whole, stretch.start, stretch.stop), text = preparer.normalize(raw, continues)
    cdef Match match
    if text is raw:
        return add_normalized(preparer, task, sources, whole, &stretch, veto)
    if veto is not None and preparer.normalized_tokens is not None:
        if preparer.normalized_tokens.finder.find_within(text, 0, len(text), &match):
            veto = veto.through(Traced(*preparer.stages.normalizer.trace(raw, continues), stretch.start).offsets)
    sources.append(text)
    task.keeps_places = False
    stretch.chars, stretch.start, stretch.stop = chars_of(text), 0, len(text)
    return add_normalized(preparer, task, sources, text, &stretch, veto)


cdef inline int add_normalized(
    Preparer preparer, Task *task, list sources, str text, const Stretch *stretch, Veto veto
) except -1:
    cdef Search search = new_search(stretch.start, stretch.stop, preparer.split_special_tokens)
    cdef bint goes_on = True
    if preparer.normalized_tokens is None:
        return add_plain(preparer, task, sources, text, stretch, stretch.start, stretch.stop)
    while goes_on:
        goes_on = preparer.normalized_tokens.advance(&search, text, veto)
        add_plain(preparer, task, sources, text, stretch, search.plain, search.start)
        if search.stop > search.start:
            add_token(task, search.id, Span(search.start, search.stop))
    return 0


cdef inline int add_plain(
    Preparer preparer, Task *task, list sources, str text, const Stretch *stretch, Py_ssize_t start, Py_ssize_t stop
) except -1:
    """Add normalized text that has no token."""
    cdef const Marking *marking = &preparer.marking
    cdef bint is_first = stretch.is_first and start == stretch.start
    cdef Marks marks = Marks(marking.marker, marking.before_later)
    cdef str piece
    if stop <= start:
        return 0
    if preparer.lead is None:
        if is_first:
            marks.is_prefixed = marking.before_first and not stretch.continues
        if marks.is_prefixed and not marking.doubles:
            marks.is_prefixed = <uint32_t>char_of(text, start) not in (<uint32_t>c" ", marking.marker)
        return add_text(task, slice_of(stretch.chars, start, stop), marks, Span(start, stop))
    place = (AFTER_CUT if stretch.continues else FIRST) if is_first else LATER
    pieces = preparer.lead(PyUnicode_Substring(text, start, stop), place)
    sources.append(pieces)
    for piece in pieces:
        add_text(task, chars_of(piece), no_marks(), Span(0, 0))
    return 0


cdef int add_traced(Task *task, list sources, parts) except -1:
    task.keeps_places = False
    for part, token in parts:
        if token is None:
            sources.append(part.text)
            add_text(task, chars_of(part.text), no_marks(), Span(0, 0))
        else:
            add_token(task, token, Span(0, 0))
    return 0


cdef inline int add_text(Task *task, Chars chars, Marks marks, Span source) except -1:
    cdef Part *part = add_part(task, TEXT)
    part.chars, part.marks, part.source = chars, marks, source
    task.size += chars.length
    return 0


cdef inline int add_token(Task *task, uint32_t token, Span source) except -1:
    cdef Part *part = add_part(task, TOKEN)
    part.token, part.source = token, source
    return 0
