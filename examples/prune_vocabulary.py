"""Remove every token with three or more Chinese characters from a vocabulary, and save the result.

python examples/prune_vocabulary.py [MODEL [FOLDER]]
"""

import re
import sys
import time

from streamtok import Tokenizer

CHINESE = re.compile(r"[\u3400-\u4dbf\u4e00-\u9fff]")
SAMPLE = "中华人民共和国的首都是北京。 English stays as it was."


def is_long_chinese(token: bytes) -> bool:
    return len(CHINESE.findall(token.decode(errors="ignore"))) >= 3


def main(model: str = "Qwen/Qwen2-0.5B", folder: str | None = None) -> None:
    tok = Tokenizer.from_pretrained(model)

    started = time.perf_counter()
    editor = tok.edit()
    removed = editor.remove_where(is_long_chinese)
    pruned = editor.build()
    print(f"Removed {len(removed):,} of {len(tok):,} tokens in {time.perf_counter() - started:.1f} s")

    for name, tokenizer in (("before", tok), ("after", pruned)):
        ids = tokenizer.encode(SAMPLE, add_special_tokens=False)
        print(f"{name:>6}:", "|".join(tokenizer.batch_decode(ids)))
    if folder:
        print("Saved", *pruned.save_pretrained(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
