"""Pickling an environment as it is now."""

import io
from typing import Any

import cloudpickle
from gymnasium.utils import EzPickle


def pickled(env: Any) -> bytes:
    """An environment's pickle, with all that was set on it since it was built.

    MuJoCo's and Box2D's environments would pickle only their constructors' arguments.
    """
    file = io.BytesIO()
    _Pickler(file).dump(env)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, EzPickle):
            return super().reducer_override(value)
        state = {name: part for name, part in vars(value).items() if _pickles(part)}
        if len(state) == len(vars(value)):
            return _blank, (type(value),), state, None, None, _set_attributes
        # The constructor makes the rest again, such as a Box2D world or an open window.
        return _built, (type(value), value.__getstate__()), state, None, None, _set_attributes


def _pickles(value: Any) -> bool:
    try:
        cloudpickle.dumps(value)
    except Exception:  # each library refuses in a way of its own
        return False
    return True


def _blank(kind: Any) -> Any:
    return kind.__new__(kind)


def _built(kind: type, arguments: Any) -> Any:
    env = _blank(kind)
    env.__setstate__(arguments)
    return env


def _set_attributes(env: Any, state: dict[str, Any]) -> None:
    vars(env).update(state)
