#!/usr/bin/env python3
"""Answers a question with the model that export.py saved. The tokens come from example-generate.

Needs tokenizers before version 1.
"""

import argparse
import subprocess
from pathlib import Path

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

# SmolLM2's form of a conversation.
PROMPT = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
END = "<|im_end|>"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("shipped", type=Path)
    parser.add_argument("question")
    parser.add_argument("--tokens", type=int, default=256)
    options = parser.parse_args()
    tokenizer = Tokenizer.from_file(str(options.folder / "tokenizer.json"))
    prompt = tokenizer.encode(PROMPT.format(options.question)).ids
    command = ["example-generate", options.folder / "model.onnx", options.shipped, str(options.tokens)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as program:
        assert program.stdin and program.stdout
        with program.stdin:
            print(*prompt, file=program.stdin)
        text = DecodeStream(skip_special_tokens=True)
        for line in program.stdout:
            if int(line) == tokenizer.token_to_id(END):
                program.terminate()
                print()
                return
            print(text.step(tokenizer, int(line)) or "", end="", flush=True)
    print()
    raise SystemExit(program.returncode)


if __name__ == "__main__":
    main()
