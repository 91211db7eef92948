"""Answers that never end. The site's tests run them too."""

ENDLESS = {
    "plain": "def answer(n):\n    while n > 0:\n        n += 1",
    "on one line": "def answer(n):\n    while True: pass",
    "printing": "def answer(n):\n    while True:\n        print(n)",
    "sleeping": "import time\ndef answer(n):\n    while True:\n        time.sleep(0.01)",
    "ever slower": "def answer(n):\n    while True:\n        n *= n + 1",
    "in a helper": "def f():\n    while True:\n        pass\nanswer = lambda n: f()",
    "in a generator": "def answer(n):\n    yield n\n    while True:\n        pass",
    "yielding": "def answer(n):\n    while True:\n        yield n",
    "counting": "from itertools import count\nanswer = lambda n: count(n)",
    "summing": "from itertools import count\nanswer = lambda n: sum(i for i in count(n))",
    "compiled": "@njit\ndef answer(n):\n    while n > 0:\n        n = 1",
    "in a compiled helper": """@njit
def f(n):
    while n > 0:
        n = 1
def answer(n):
    return f(n)""",
}
for caught in ("", " Exception", " BaseException as error"):
    ENDLESS[f"except{caught}"] = f"""def answer(n):
    while True:
        try:
            while True:
                n += 1
        except{caught}:
            continue"""
