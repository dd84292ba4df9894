"""Keeping BLAS to one thread."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """Our matrices are small or thin, and idle BLAS threads spin on cores that the rest of a fit could use."""
    return thread_pools().limit(limits=1, user_api="blas")
