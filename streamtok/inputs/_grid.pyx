"""This kernel lays out the rows of some samples, and writes any field of them.

A row is a template whose slots hold special tokens and a window of each text, with padding on one side. The grid keeps
only the windows. Its *cells* are the tokens of all its rows, numbered end to end, and any range of them can be written,
so the work can pause even within a row.
"""

cimport cython
from cpython cimport array
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.sequence cimport PySequence_Repeat
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcmp

from array import array as new_array

cdef enum Field:
    INPUT_IDS, TOKEN_TYPE_IDS, ATTENTION_MASK, SPECIAL_TOKENS_MASK, OFFSET_MAPPING

cdef enum:
    SPECIAL = -1
    PADDING = -2

ctypedef fused cell:
    uint32_t
    int64_t

cdef dict FIELDS = {
    "input_ids": INPUT_IDS, "token_type_ids": TOKEN_TYPE_IDS, "attention_mask": ATTENTION_MASK,
    "special_tokens_mask": SPECIAL_TOKENS_MASK, "offset_mapping": OFFSET_MAPPING,
}
cdef array.array NO_VALUES = new_array("I")


cdef struct Stretch:  # What `framing.Run` is in Python.
    Py_ssize_t length
    Py_ssize_t start  # Among all the ids.
    uint32_t type_id
    uint32_t id
    int text  # 0, 1, SPECIAL or PADDING.


cdef struct Line:
    Py_ssize_t sample, first_text, texts
    Py_ssize_t starts[2]
    Py_ssize_t lengths[2]
    Py_ssize_t length, padding, first_cell


@cython.final
cdef class Grid:
    """The rows of an `Encoded` under a `Framing`. Add all the rows, then `pad` once, and then read."""

    cdef bytes sizes
    cdef array.array ids, bounds, offsets, opening_offsets
    cdef array.array slots  # For one text and then for two: each slot's text or SPECIAL, its id and its type id.
    cdef Py_ssize_t first_slots[3]
    cdef Line *lines
    cdef Py_ssize_t room, sample, first_text
    cdef bint pads_left
    cdef uint32_t pad_id
    cdef readonly Py_ssize_t rows, cells, longest, shortest

    def __cinit__(self, encoded, framing):
        self.sizes, self.ids, self.bounds = encoded.sizes, encoded.ids, encoded.bounds
        self.offsets, self.opening_offsets = encoded.offsets, encoded.opening_offsets or encoded.offsets
        cdef list slots = []
        for slot in framing.single + framing.pair if b"\2" in self.sizes else framing.single:
            content, type_id = slot.content, slot.type_id
            slots += (SPECIAL, content, type_id) if isinstance(content, int) else (content == "B", 0, type_id)
        self.slots = new_array("q", slots)
        self.first_slots[:] = [0, len(framing.single), len(slots) // 3]

    def __dealloc__(self):
        PyMem_Free(self.lines)

    def add_whole(self, Py_ssize_t room_for_one, Py_ssize_t room_for_two):
        """Add a row for each next sample that fits. Return the lengths of the texts of one that does not, or None."""
        cdef Py_ssize_t texts, first, total
        cdef const unsigned long long *bounds
        while self.sample < len(self.sizes):
            texts, bounds = self.texts_ahead(), self.bounds.data.as_ulonglongs + self.first_text
            first, total = bounds[1] - bounds[0], bounds[texts] - bounds[0]
            if total > (room_for_one if texts == 1 else room_for_two):
                return [first, total - first][:texts]
            self.add_line(0, first, 0, total - first)
            self.end_sample()
        return None

    def add_windows(self, tuple kept not None):
        """Add a row with a slice of each text of the sample that did not fit."""
        second = kept[1] if len(kept) > 1 else slice(0, 0)
        self.add_line(kept[0].start, kept[0].stop, second.start, second.stop)

    cpdef end_sample(self):
        """Go on to the next sample."""
        self.first_text += self.texts_ahead()
        self.sample += 1

    def pad(self, length, Py_ssize_t multiple, bint left, uint32_t pad_id):
        """Pad each row to `length`, or else to its own, rounded up to a `multiple`; and number the cells."""
        cdef Py_ssize_t row, target, fixed = -1 if length is None else length
        cdef Line *line
        self.pads_left, self.pad_id, self.cells, self.longest, self.shortest = left, pad_id, 0, 0, 0
        for row in range(self.rows):
            line = self.lines + row
            line.padding, line.first_cell = padding_for(line.length, fixed, multiple), self.cells
            target = line.length + line.padding
            self.cells += target
            self.longest, self.shortest = max(self.longest, target), min(self.shortest, target) if row else target

    def slice_from(self, Py_ssize_t row, Py_ssize_t cells, Py_ssize_t rows):
        """Where a slice of at least one row ends that starts at `row`, and has at most so many cells and rows."""
        cdef Py_ssize_t stop = row + 1
        while stop < min(self.rows, row + rows) and self.first_cell(stop + 1) - self.first_cell(row) <= cells:
            stop += 1
        return stop

    cpdef Py_ssize_t first_cell(self, Py_ssize_t row) noexcept:
        """Where a row starts; past the last row, the count of cells."""
        return self.lines[row].first_cell if 0 <= row < self.rows else self.cells

    def ends(self, Py_ssize_t shift):
        """Where each row ends, plus `shift`."""
        cdef array.array ends = array.clone(self.bounds, self.rows, False)
        cdef Py_ssize_t row
        for row in range(self.rows):
            ends.data.as_ulonglongs[row] = shift + self.first_cell(row + 1)
        return ends

    def lengths(self):
        """The cells of each row."""
        return [self.first_cell(row + 1) - self.first_cell(row) for row in range(self.rows)]

    def samples(self, Py_ssize_t shift):
        """The sample of each row, plus `shift`."""
        return [shift + self.lines[row].sample for row in range(self.rows)]

    def layout(self, Py_ssize_t row):
        """A row's sample, the count of ids of each of the sample's texts, and the fields of each `Run`."""
        if not 0 <= row < self.rows:
            raise IndexError("the grid has no such row")
        cdef const Line *line = self.lines + row
        cdef const unsigned long long *bounds = self.bounds.data.as_ulonglongs + line.first_text
        cdef Stretch run
        cdef list runs = []
        for index in range(self.stretches(line)):
            run = self.stretch(line, index)
            if run.text >= 0:
                runs.append((run.length, run.type_id, run.text, run.start - bounds[run.text]))
            elif run.length:
                runs.append((run.length, run.type_id, None, 0, run.id, run.text == PADDING))
        return line.sample, [bounds[text + 1] - bounds[text] for text in range(line.texts)], runs

    def values(self, str field, Py_ssize_t start, Py_ssize_t stop):
        """A field of some cells as an `array("I")`. Offsets are two numbers a cell."""
        return self.values_from(FIELDS[field], self.row_of(start, stop), start, stop)

    def lists(self, str field, Py_ssize_t start, Py_ssize_t stop, convert):
        """What `convert` makes of the `values` of each of some rows."""
        cdef Field kind = FIELDS[field]
        cdef Py_ssize_t row
        cdef array.array values
        cdef list lists = []
        for row in range(max(start, 0), min(stop, self.rows)):
            values = self.values_from(kind, row, self.first_cell(row), self.first_cell(row + 1))
            if kind not in (INPUT_IDS, OFFSET_MAPPING) and is_uniform(values):
                lists.append(PySequence_Repeat([values.data.as_uints[0]], len(values)))
            else:
                lists.append(convert(values))
        return lists

    def fill(self, str field, Py_ssize_t start, Py_ssize_t stop, matrix, Py_ssize_t first_cell):
        """Write a field of some cells to a buffer of 32-bit or 64-bit integers, where cell 0 is at `first_cell`."""
        cdef Field kind = FIELDS[field]
        cdef Py_ssize_t row = self.row_of(start, stop), numbers = 1 + (kind == OFFSET_MAPPING)
        cdef Py_buffer out
        PyObject_GetBuffer(matrix, &out, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE)
        try:
            if first_cell < 0 or out.itemsize not in (4, 8) or (first_cell + stop) * numbers * out.itemsize > out.len:
                raise ValueError("the matrix does not fit the rows")
            if out.itemsize == 8:
                write(self, kind, row, start, stop, <int64_t *>out.buf + (first_cell + start) * numbers)
            else:
                write(self, kind, row, start, stop, <uint32_t *>out.buf + (first_cell + start) * numbers)
        finally:
            PyBuffer_Release(&out)

    cdef Py_ssize_t texts_ahead(self) except -1:
        cdef Py_ssize_t texts = self.sizes[self.sample] if self.sample < len(self.sizes) else 0
        if texts not in (1, 2) or self.first_text + texts >= len(self.bounds):
            raise ValueError("the samples do not match their texts")
        return texts

    cdef int add_line(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t pair_start, Py_ssize_t pair_stop) except -1:
        cdef const unsigned long long *bounds = self.bounds.data.as_ulonglongs + self.first_text
        cdef Py_ssize_t index, texts = self.texts_ahead()
        cdef Line *line
        if self.rows == self.room:
            line = <Line *>PyMem_Realloc(self.lines, (2 * self.room + len(self.sizes)) * sizeof(Line))
            if not line:
                raise MemoryError
            self.lines, self.room = line, 2 * self.room + len(self.sizes)
        line = self.lines + self.rows
        line.sample, line.first_text, line.texts = self.sample, self.first_text, texts
        line.starts[:] = [bounds[0] + start, bounds[1] + pair_start]
        line.lengths[:] = [stop - start, pair_stop - pair_start]
        line.length = line.padding = line.first_cell = 0
        for index in range(self.stretches(line)):
            line.length += self.stretch(line, index).length
        self.rows += 1
        return 0

    cdef inline Py_ssize_t stretches(self, const Line *line) noexcept:
        return self.first_slots[line.texts] - self.first_slots[line.texts - 1] + 1

    cdef inline Stretch stretch(self, const Line *line, Py_ssize_t index) noexcept:
        """The slots of a row in order, with its padding, which may be empty, before or after them."""
        index -= self.pads_left
        if not 0 <= index < self.stretches(line) - 1:
            return Stretch(line.padding, 0, 0, self.pad_id, PADDING)
        cdef const long long *slot = self.slots.data.as_longlongs + 3 * (self.first_slots[line.texts - 1] + index)
        if slot[0] == SPECIAL:
            return Stretch(1, 0, slot[2], slot[1], SPECIAL)
        return Stretch(line.lengths[slot[0]], line.starts[slot[0]], slot[2], 0, slot[0])

    cdef Py_ssize_t row_of(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        """The row in which a range of cells starts."""
        cdef Py_ssize_t low = 0, high = self.rows, middle
        if not 0 <= start <= stop <= self.cells:
            raise IndexError("the grid has no such cells")
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if self.lines[middle].first_cell <= start else (low, middle)
        return low

    cdef array.array values_from(self, Field field, Py_ssize_t row, Py_ssize_t start, Py_ssize_t stop):
        cdef array.array values = array.clone(NO_VALUES, (stop - start) * (1 + (field == OFFSET_MAPPING)), False)
        write(self, field, row, start, stop, <uint32_t *>values.data.as_uints)
        return values


cpdef Py_ssize_t padding_for(Py_ssize_t length, Py_ssize_t target, Py_ssize_t multiple) noexcept:
    """How many pad tokens bring a row to `target`, or if that is -1 to its own length, rounded up to a `multiple`."""
    target = (length if target < 0 else target) + multiple - 1
    return max(target - target % multiple - length, 0)


cdef inline bint is_uniform(array.array values) noexcept:
    """Most masks repeat one value, and a list of that is made many times faster by multiplying."""
    cdef const unsigned int *first = values.data.as_uints
    return len(values) and not memcmp(first, first + 1, (len(values) - 1) * sizeof(uint32_t))


cdef int write(Grid grid, Field field, Py_ssize_t row, Py_ssize_t start, Py_ssize_t stop, cell *out) except -1:
    """Write the cells from `start`, which is in `row`, to `stop`."""
    cdef Py_ssize_t at = grid.first_cell(row), index, skipped, count
    cdef Stretch run
    while at < stop:
        for index in range(grid.stretches(grid.lines + row)):
            run = grid.stretch(grid.lines + row, index)
            skipped = max(start - at, 0)
            count = min(run.length, stop - at) - skipped
            if count > 0:
                out += write_stretch(grid, field, &run, skipped, count, out)
            at += run.length
        row += 1
    return 0


cdef inline Py_ssize_t write_stretch(
    Grid grid, Field field, const Stretch *run, Py_ssize_t skipped, Py_ssize_t count, cell *out
) except -1:
    """Write `count` cells of a stretch, and return how many numbers that was."""
    cdef Py_ssize_t i, numbers = 1 + (field == OFFSET_MAPPING), first = (run.start + skipped) * numbers
    cdef const uint32_t *source
    cdef cell value = 0
    count *= numbers
    if run.text >= 0 and field in (INPUT_IDS, OFFSET_MAPPING):
        if first < 0 or first + count > len(grid.ids if field == INPUT_IDS else grid.offsets):
            raise ValueError("the rows do not match their tokens")
        source = (grid.ids.data.as_uints if field == INPUT_IDS else grid.offsets.data.as_uints) + first
        for i in range(count):
            out[i] = source[i]
        if field == OFFSET_MAPPING and not skipped:
            out[0], out[1] = grid.opening_offsets.data.as_uints[first], grid.opening_offsets.data.as_uints[first + 1]
        return count
    if field == INPUT_IDS:
        value = run.id
    elif field == TOKEN_TYPE_IDS:
        value = run.type_id
    elif field == ATTENTION_MASK:
        value = run.text != PADDING
    elif field == SPECIAL_TOKENS_MASK:
        value = run.text < 0
    for i in range(count):
        out[i] = value
    return count


def find_span(const uint32_t[::1] offsets not None, Py_ssize_t start, Py_ssize_t stop, position):
    """The first of the tokens from `start` to `stop` whose offsets hold a character, or None."""
    cdef uint32_t character = min(position, 0xFFFFFFFF)
    cdef Py_ssize_t token
    for token in range(max(start, 0), min(stop, offsets.shape[0] // 2)):
        if offsets[2 * token] <= character < offsets[2 * token + 1]:
            return token
    return None
