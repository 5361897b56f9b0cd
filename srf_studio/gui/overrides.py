"""The decorator for every override of a Qt virtual method."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


def called_by_qt(method: Method) -> Method:
    """Pass exceptions from `method` to `sys.excepthook`, and return a default-constructed result.

    An exception that reaches PySide breaks subsequent overrides, or on Python 3.11 the process.
    """
    result_type = method.__annotations__.get("return")

    @wraps(method)
    def guarded_method(*arguments: Any) -> Any:
        try:
            return method(*arguments)
        except Exception as error:
            sys.excepthook(type(error), error, error.__traceback__)
            return None if result_type is None else result_type()

    return cast(Method, guarded_method)
