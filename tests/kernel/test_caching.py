from types import SimpleNamespace

import pytest

from marina.core.caching import cached, cached_async


def test_a_result_is_kept_for_each_owner_function_and_key():
    first, second = (cached(lambda owner, key: [key]) for _ in range(2))
    one, other = SimpleNamespace(cache={}), SimpleNamespace(cache={})
    assert first(one, 1) is first(one, 1)
    results = [first(one, 1), first(one, 2), first(other, 1), second(one, 1)]
    assert len({id(result) for result in results}) == 4


async def test_a_failure_is_not_kept():
    answers = [2, 1, 0]

    @cached_async
    async def inverse(owner):
        return 1 / answers.pop()

    owner = SimpleNamespace(cache={})
    with pytest.raises(ZeroDivisionError):
        await inverse(owner)
    assert [await inverse(owner), await inverse(owner)] == [1, 1]
