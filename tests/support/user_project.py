"""A user's own code in a folder, which each step reads as a new process would."""

import importlib
import sys
from contextlib import contextmanager
from unittest import mock

import gymnasium

from rlboard.env_factory.inspection import inspect_here
from rlboard.spec import algorithms
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunSpec
from rlboard.usercode.registrations import import_and_note, imported

SHOP = '''"""A shop that earns the same at each of five steps."""

from pathlib import Path

import gymnasium
import numpy as np

from shop_rules import income


class Shop(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, prices, customers, log_file=None):
        self.price, self.customers = float(Path(prices).read_text()), customers

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), income(self.price, self.customers), False, False, {}
'''
REGISTRATION = """import os
from pathlib import Path

import gymnasium

arguments = {
    "prices": str(Path(__file__).with_name("prices.csv")),
    "customers": int(os.environ.get("CUSTOMERS", 2)),
    "log_file": str(Path(__file__).with_name("sales.log")),
}
gymnasium.register("Shop-v0", "shop:Shop", max_episode_steps=5, kwargs=arguments)
"""
FILES = {
    "shop_envs.py": REGISTRATION,
    "shop.py": SHOP,
    "shop_rules.py": "def income(price, customers):\n    return price * customers\n",
    "prices.csv": "3",
    "sales.log": "",
    "notebook.py": "print('nothing imports this')\n",
}
"""An episode's return is 30."""

PLUGIN = """import rlboard
from rlboard.spec.algorithms import ALGORITHMS

ENTRY = rlboard.AlgorithmEntry("Mine", "{}", ALGORITHMS["a2c"].params, ("discrete",))
"""
LEARNER = """from rlboard.spec.algorithms import ALGORITHMS
import pkgutil


class Learner(pkgutil.resolve_name(ALGORITHMS["a2c"].implementation)):
    def learn(self, outcome, step):
        return {"edition": 1}
"""
SPEC = {
    "env": "Shop-v0",
    "algorithm": "a2c",
    "steps": 20,
    "params": {"n_envs": 1},
    "evaluation": {"every": 10, "episodes": 1, "validation_episodes": 1, "test_episodes": 1},
}


class Project:
    def __init__(self, folder):
        self.folder, self.site = folder, folder / "site-packages"
        self.imports = [str(folder / "shop_envs.py")]
        for name, text in FILES.items():
            self.write(name, text)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def install(self, package, version, modules, entry_points=""):
        """As pip would leave it."""
        record = f"site-packages/{package.replace('-', '_')}-{version}.dist-info"
        self.write(f"{record}/METADATA", f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n")
        self.write(f"{record}/RECORD", "".join(f"{name},,\n" for name in modules))
        self.write(f"{record}/entry_points.txt", entry_points)
        for name, text in modules.items():
            self.write(f"site-packages/{name}", text)

    def install_plugin(self, implementation="mine.learner:Learner"):
        modules = {"mine/__init__.py": PLUGIN.format(implementation), "mine/learner.py": LEARNER}
        self.install("mine", "1.0", modules, "[rlboard.algorithms]\nmine = mine:ENTRY\n")

    def _forget(self):
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(self.folder)):
                del sys.modules[name]
        algorithms._plugins.cache_clear()
        algorithms.plugin_modules.cache_clear()
        importlib.invalidate_caches()

    @contextmanager
    def new_process(self):
        """Nothing that the project's modules do inside the block outlasts it."""
        with (
            mock.patch.object(sys, "path", [*sys.path, str(self.site)]),
            mock.patch.object(sys, "dont_write_bytecode", True),
            mock.patch.dict(gymnasium.registry),
            mock.patch.multiple(imported, arguments=set(), modules=set(), registrars={}),
        ):
            self._forget()
            try:
                yield
            finally:
                self._forget()

    def resolve(self, **fields):
        with self.new_process():
            import_and_note(self.imports)
            [config] = resolve(RunSpec.parse(SPEC | fields), inspect_here)
        return config

    def code(self, **fields):
        return self.resolve(**fields).code
