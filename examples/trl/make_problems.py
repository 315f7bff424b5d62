"""Prints 256 sums as JSON Lines. They have no "answer": the reward functions read "total"."""

import json
import random

generator = random.Random(0)
for _ in range(256):
    first, second = generator.randint(2, 30), generator.randint(2, 9)
    prompt = [{"role": "system", "content": "Be exact."}, {"role": "user", "content": f"What is {first} + {second}?"}]
    print(json.dumps({"prompt": prompt, "total": first + second}))
