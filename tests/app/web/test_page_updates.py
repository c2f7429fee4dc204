import asyncio

from rlboard.app.web.live.page_updates import PageUpdates, WatchedUrl


def test_fifty_watchers_share_each_rendering_and_leave_nothing_behind():
    renderings = []

    async def render():
        renderings.append(b"%d" % len(renderings))
        await asyncio.sleep(0)
        return renderings[-1]

    async def watch():
        updates = PageUpdates()
        streams = [updates.stream({"page": WatchedUrl(render)}) for _ in range(50)]

        async def receive():
            return set(await asyncio.gather(*map(anext, streams)))

        await receive()
        assert await receive() == {b"0"}
        for _ in range(100):
            updates.notify(None)
        assert await receive() == {b"1"}
        for stream in streams:
            await stream.aclose()
        updates.notify(None)
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    asyncio.run(watch())
    assert renderings == [b"0", b"1"]
