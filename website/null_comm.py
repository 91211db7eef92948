"""The build adds this to the browser's kernel, so that a widget's trait can be set to None.

Pyodide turns None into JavaScript's `undefined`, which is left out of the widget's update.
"""

import comm
from pyodide.ffi import jsnull
from pyodide_kernel.comm import Comm


def with_nulls(value):
    if isinstance(value, dict):
        return {key: with_nulls(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [with_nulls(each) for each in value]
    return jsnull if value is None else value


class NullComm(Comm):
    def publish_msg(self, msg_type, data=None, *arguments, **keys):
        super().publish_msg(msg_type, with_nulls(data or {}), *arguments, **keys)


comm.create_comm = NullComm
