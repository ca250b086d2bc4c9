"""`AsyncTokenizer`: the calls that take text and ids, and the one that takes a chat."""

from streamtok.pool.calls import Calls
from streamtok.pool.chatting import Chatting
from streamtok.pool.stats import PoolStats

__all__ = ["AsyncTokenizer", "PoolStats"]


class AsyncTokenizer(Calls, Chatting):
    """Tokenizes without stalling the event loop, on asyncio or trio: `async with AsyncTokenizer(tok) as pool`.

    Short input is done in place and long input in worker processes. Results, options and errors are those of
    `Tokenizer`. Every call is a checkpoint; one that is cancelled leaves the queue, and disturbs no other.

    - `tokenizer_or_source`: a `Tokenizer`, or what `Tokenizer.from_pretrained` takes, to be loaded in a thread.
    - `workers`: by default one for each CPU that the process may use, up to 8.
    - `max_pending`, `max_pending_chars`: bounds on the queue. Past them callers wait in order, or with
      `on_overload="raise"` get `OverloadedError`.
    - `max_input_chars`: a longer text, pair or chat gets `InputTooLongError`.
    - `worker_timeout`: a worker that gives no answer in so many seconds, and as many again for each million characters
      that it was given, is replaced.
    """
