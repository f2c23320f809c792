"""Saves a source file once a second, which leaves `tsc --watch` time to compile each change."""

import itertools
import time
from pathlib import Path

while not Path("out/step49.js").exists():
    time.sleep(0.2)
print("ready", flush=True)
for n in itertools.count():
    source = f"export const step0 = (x: number): number => x + {n % 100};\n"
    Path("src/step0.ts").write_text(source, encoding="utf-8")
    time.sleep(1)
