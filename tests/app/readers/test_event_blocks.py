"""Blocks of events that are decoded together say what TensorBoard's own messages say, one at a time."""

import math
import random
import struct
from itertools import pairwise

import numpy as np
import pytest
from stable_baselines3.common.logger import HParam, configure
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import summary_v2 as hp
from tensorboard.plugins.scalar.summary_v2 import scalar_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import masked_crc32c
from tensorboard.util.tensor_util import make_tensor_proto
from torch.utils.tensorboard import SummaryWriter

from rlboard.app.readers.formats.tail import BLOCK_BYTES, Position, Tail, follow
from rlboard.app.readers.formats.tensorboard import event_blocks, event_frames, event_layouts, event_records
from rlboard.app.readers.formats.tensorboard.event_blocks import next_block
from rlboard.app.readers.formats.tensorboard.event_records import MAX_RECORD_BYTES, Damaged, parse

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

PACKED = {1: "<f4", 2: "<f8", 3: "<i4", 9: "<i8", 19: "<f2"}
STEPS = [0, 1, -1, 2**53, -(2**53), 2**53 + 1, 2**56, 2**63 - 1, -(2**63), *(128**n for n in range(1, 8))]


def framed(payload):
    """As TensorBoard's `RecordWriter` does it, whose own CRC is too slow for so many."""
    length, checksum = struct.pack("<Q", len(payload)), event_records._checksum
    return length + struct.pack("<I", checksum(length)) + payload + struct.pack("<I", checksum(payload))


def event(step, *values, time=1.7e9):
    return Event(wall_time=time, step=step, summary=Summary(value=values)).SerializeToString()


def simple(tag, number):
    return Summary.Value(tag=tag, simple_value=number)


def purge(step):
    return Event(wall_time=5, step=step, session_log=SessionLog(status=SessionLog.START)).SerializeToString()


def steady(count, tags=("a", "b", "loss")):
    return [framed(event(n // len(tags), simple(tags[n % len(tags)], n))) for n in range(count)]


class Read:
    """All that a file holds, in a form that does not depend on where blocks end."""

    def __init__(self):
        self.sessions, self.texts, self.hparams, self.damaged = [(None, {})], {}, {}, []
        self.first_time = self.last_time = None
        self.offset, self.broken = 0, False

    def saw(self, time):
        self.first_time, self.last_time = self.first_time or repr(time), repr(time)

    def add(self, tag, step, time, value):
        self.sessions[-1][1].setdefault(tag, []).append((step, repr(time), repr(value)))

    def facts(self):
        return vars(self) | {"sessions": [(step, list(tags.items())) for step, tags in self.sessions]}


def one_at_a_time(data):
    read = Read()
    while (start := read.offset) + 12 <= len(data):
        size = event_records.frame_size(data[start : start + 12])
        read.broken = not size
        if read.broken or start + size > len(data):
            break
        read.offset += size
        payload = event_records.intact_payload(data, start, start + size)
        found = None if payload is None else parse("Event", payload)
        if found is None or abs(found.step) > 2**53:
            read.damaged.append(start)
            continue
        read.saw(found.wall_time)
        if event_records.is_purge(found):
            read.sessions.append((found.step, {}))
        for value in found.summary.value:
            tag = value.tag.decode(errors="replace")
            if (number := event_records.scalar(value)) is not None:
                read.add(tag, found.step, found.wall_time, number if math.isfinite(number) else math.nan)
            elif (text := event_records.text(value)) is not None:
                read.texts[tag] = text
            else:
                read.hparams |= event_records.hparams(value)
    return read.facts()


def blocks_of(path):
    with follow(path, Position()) as tail:
        return list(iter(lambda: next_block(tail), None))


def take_in(read, block):
    if block.purge_step is not None:
        read.sessions.append((block.purge_step, {}))
    for tag, series in block.scalars.items():
        assert [column.dtype for column in series] == [np.int64, np.float64, np.float64]
        assert all(column.flags.owndata and len(column) for column in series)
        for point in zip(*(column.tolist() for column in series), strict=True):
            read.add(tag, *point)
    if block.first_time is not None:
        read.saw(block.first_time)
        read.saw(block.last_time)
    read.texts |= block.texts
    read.hparams |= block.hparams
    read.damaged += block.damaged


@pytest.fixture
def path(tmp_path):
    return tmp_path / "events"


@pytest.fixture
def in_blocks(path):
    def read_growing(data, cuts=()):
        read, position = Read(), Position()
        path.write_bytes(b"")
        for start, end in pairwise([0, *sorted(cuts), len(data)]):
            with path.open("ab") as file:
                file.write(data[start:end])
            with follow(path, position) as tail:
                try:
                    while block := next_block(tail):
                        take_in(read, block)
                except Damaged:
                    read.broken = True
                read.offset, position = tail.offset, tail.position()
        return read.facts()

    return read_growing


@pytest.fixture
def parsed(monkeypatch):
    """The size of each message that protobuf is given for blocks."""
    sizes = []

    def counted(message, data):
        sizes.append(len(data))
        return parse(message, data)

    for module in (event_records, event_layouts):
        monkeypatch.setattr(module, "parse", counted)
    return sizes


def any_kind_of_value(rng):
    """A function that gives values which differ only in their numbers."""
    tag = rng.choice(["", "a", "b", "ab", "loss", "größe", "x" * rng.randrange(200), f"t{rng.randrange(99)}"])
    dtype, listed = (
        rng.choice(list(PACKED)),
        rng.choice([np.float16, np.float32, np.float64, np.int32, np.int64]),
    )
    plugin = {"plugin_data": {"plugin_name": rng.choice(["", "scalars", "scalars", "text", "hparams"])}}
    shape = {"dim": [{"size": size} for size in rng.choice([[], [], [1], [1, 1], [2]])]}

    def number():
        return rng.choice([0.0, -0.0, 1.5, math.inf, -math.inf, math.nan, rng.random(), rng.random()])

    def tensor(**fields):
        return Summary.Value(tag=tag, tensor={"tensor_shape": shape, **fields}, metadata=plugin)

    return rng.choice(
        [
            *[lambda: simple(tag, number())] * 4,
            lambda: tensor(dtype=dtype, tensor_content=rng.randbytes(np.dtype(PACKED[dtype]).itemsize)),
            lambda: tensor(dtype=dtype, tensor_content=rng.randbytes(4)),
            lambda: tensor(dtype=dtype, float_val=[number()]),
            lambda: tensor(dtype=2, double_val=[number()]),
            lambda: tensor(dtype=1, float_val=[number(), number()]),
            lambda: tensor(dtype=1, float_val=[number()], tensor_content=rng.randbytes(4)),
            lambda: tensor(dtype=3, int_val=[rng.randrange(99)], tensor_content=rng.randbytes(4)),
            lambda: tensor(dtype=7, string_val=[rng.randbytes(3), b"second"]),
            lambda: Summary.Value(tag=tag, tensor=make_tensor_proto(listed(rng.randrange(-9, 300)))),
            lambda: Summary.Value(tag=tag, histo={"bucket": [0.0] * 30 + [number()]}),
        ]
    )


def any_payloads(rng, count):
    kinds = [
        [any_kind_of_value(rng) for _ in range(rng.choice([1, 1, 1, 2, 5]))] for _ in range(rng.randint(1, 9))
    ]
    rare = [
        lambda: b"",
        lambda: purge(rng.choice([0, 7, 2**60])),
        lambda: Event(wall_time=3, file_version="brain.Event:2").SerializeToString(),
        lambda: Event(graph_def=b"".join(steady(rng.choice([1, 40])))).SerializeToString(),
        lambda: Event(graph_def=bytes(70_000)).SerializeToString(),
        lambda: Event(summary=hp.hparams_pb({"rate": rng.random()}, start_time_secs=1)).SerializeToString(),
        lambda: event(1, simple("a", 1)) + event(2, simple("a", 2)),
        lambda: event(1, simple("a", 1))[:-2],
    ]
    payloads = []
    for number in range(count):
        step = rng.choice(STEPS) - rng.randrange(2) * (number % 2) if rng.random() < 0.1 else number * 30
        time = rng.choice([0, math.nan]) if rng.random() < 0.05 else 1.7e9 + number
        values = [make() for make in rng.choice(kinds)]
        payloads.append(
            rng.choice(rare)() if rng.random() < 0.01 else event(max(step, -(2**63)), *values, time=time)
        )
    return payloads


def changed(rng, data):
    at = rng.randrange(len(data) + 1)
    new = rng.choice([b"", rng.randbytes(1), rng.randbytes(1), rng.randbytes(3), b"\0", b"\x80", b"\xff"])
    return data[:at] + new + data[at + rng.choice([0, 1, 1, 1]) :]


def test_the_records_here_are_tensorboards():
    assert event_records._checksum(b"some bytes") == masked_crc32c(b"some bytes")


@pytest.mark.parametrize("seed", range(12))
def test_any_mixture_whole_or_in_appends(in_blocks, seed):
    rng = random.Random(seed)
    data = b"".join(map(framed, any_payloads(rng, 1000)))
    expected = one_at_a_time(data)
    assert in_blocks(data) == expected
    for count in (2, 60):
        assert in_blocks(data, [rng.randrange(len(data)) for _ in range(count)]) == expected


def test_a_file_that_grows_by_single_bytes(in_blocks):
    data = b"".join([*steady(3), framed(purge(1)), *steady(2)])
    assert in_blocks(data, range(len(data))) == one_at_a_time(data)


USUAL_VALUES = {
    "simple": lambda n: [simple(f"tag{n % 40}" + "x" * (n % 4), n)],
    "several": lambda n: [simple(tag, n) for tag in ("a", "bb", "a")],
    "tensorflow": lambda n: scalar_pb("loss", n).value,
    "double": lambda n: [Summary.Value(tag="loss", tensor={"dtype": 2, "double_val": [n]})],
    **{
        kind: lambda n, dtype=dtype, kind=kind: [
            Summary.Value(tag="n", tensor={"dtype": dtype, "tensor_content": np.array(n, kind).tobytes()})
        ]
        for dtype, kind in PACKED.items()
    },
}


@pytest.mark.parametrize("kind", USUAL_VALUES)
def test_protobuf_sees_few_of_the_usual_events(in_blocks, parsed, kind):
    data = b"".join(framed(event(n**4, *USUAL_VALUES[kind](n), time=n)) for n in range(1500))
    found = in_blocks(data)
    assert found == one_at_a_time(data)
    assert {point[::2] for _, points in found["sessions"][0][1] for point in points} == {
        (n**4, repr(float(n))) for n in range(1500)
    }
    assert len(parsed) < 60


def test_tags_that_read_the_same_are_one_series(in_blocks):
    payloads = (event(n, simple("a?", n)).replace(b"a?", b"a%c" % (0xFE + n % 2)) for n in range(600))
    [(_, [(tag, points)])] = in_blocks(b"".join(map(framed, payloads)))["sessions"]
    assert (tag, [point[0] for point in points]) == ("a\ufffd", list(range(600)))


def test_tags_with_the_same_hash_stay_apart(in_blocks, monkeypatch):
    monkeypatch.setattr(event_layouts, "_hash_factors", lambda: np.zeros(99, np.uint64))
    data = b"".join(steady(900, "a" * 20 + "b" * 20 + "cd"))
    assert in_blocks(data) == one_at_a_time(data)


def test_one_checksum_serves_a_sound_block():
    data = b"".join([*steady(50), framed(b""), framed(bytes(70_000)), *steady(5)])
    assert event_frames._all_are_intact(data, event_frames.record_bounds(data))


def test_damage_to_any_byte_of_a_record_is_noticed(path):
    frames = steady(400)
    data, start = b"".join(frames), sum(map(len, frames[:300]))
    for at in range(len(frames[300])):
        damaged = bytearray(data)
        damaged[start + at] ^= 1 << at % 8
        path.write_bytes(damaged)
        with follow(path, Position()) as tail:
            block = next_block(tail)
            count = sum(len(series.step) for series in block.scalars.values())
            if at < 12:
                assert (count, block.damaged, tail.offset) == (300, [], start)
                with pytest.raises(Damaged):
                    next_block(tail)
            else:
                assert (count, block.damaged) == (399, [start])


def test_records_that_have_each_others_checksums(in_blocks):
    frames = steady(400)
    frames[7], frames[10] = frames[7][:-4] + frames[10][-4:], frames[10][:-4] + frames[7][-4:]
    assert len(in_blocks(b"".join(frames))["damaged"]) == 2


def test_a_purge_starts_a_block(path):
    path.write_bytes(b"".join([*steady(600), framed(purge(0)), framed(purge(50)), *steady(30)]))
    first, second = blocks_of(path)
    assert (first.purge_step, len(first.scalars["a"].step), first.last_time) == (None, 200, 5)
    assert (second.purge_step, len(second.scalars["a"].step), second.first_time) == (50, 10, 5)


@pytest.mark.parametrize("between", [0, 300, 2000])
def test_many_purges_do_not_have_the_file_read_many_times(path, monkeypatch, between):
    part = b"".join([framed(purge(9)), *steady(between)])
    path.write_bytes(part * min(300, 3 * BLOCK_BYTES // len(part)))
    sizes, together = [], event_blocks.record_bounds
    monkeypatch.setattr(event_blocks, "record_bounds", lambda data: sizes.append(len(data)) or together(data))
    assert sum(block.purge_step == 9 for block in blocks_of(path)) == path.stat().st_size // len(part)
    assert sum(sizes) <= 16 * path.stat().st_size


def test_blocks_are_bounded_but_a_record_may_be_larger(path):
    large = framed(
        event(1, simple("a", 1), Summary.Value(image={"encoded_image_string": bytes(2 * BLOCK_BYTES)}))
    )
    many = b"".join(steady(1000, "a")) * 40
    path.write_bytes(many + large + many + large[:-1])
    counts = [len(block.scalars["a"].step) for block in blocks_of(path)]
    assert sum(counts) == 80_001
    assert max(counts) < 30_000


def test_a_length_beyond_the_limit_is_damage(in_blocks):
    for length, broken in [(MAX_RECORD_BYTES, False), (MAX_RECORD_BYTES + 1, True), (2**64 - 1, True)]:
        header = struct.pack("<Q", length)
        found = in_blocks(header + struct.pack("<I", masked_crc32c(header)) + bytes(99))
        assert (found["offset"], found["broken"]) == (0, broken)


def test_a_file_that_is_cut_while_it_is_read(path, monkeypatch):
    peek = Tail.peek

    def peek_and_cut(tail, size):
        data = peek(tail, size)
        path.write_bytes(data[:5])
        return data

    path.write_bytes(b"".join(steady(600)))
    monkeypatch.setattr(Tail, "peek", peek_and_cut)
    assert blocks_of(path) == []


def test_torchs_summary_writer(tmp_path):
    settings = {"rate": 0.5, "layers": 2, "name": "größe", "clip": True, "off": False, "none": 0, "empty": ""}
    with SummaryWriter(tmp_path) as writer:
        writer.add_text("notes", "hello")
        writer.add_hparams(settings, {"score": 1}, run_name=".")
        for step in range(300):
            writer.add_scalar("old", step / 4, step, walltime=step + 1)
            writer.add_scalar("new", step / 4, step, walltime=step + 1, new_style=True)
            writer.add_scalar("double", step / 4, step, step + 1, new_style=True, double_precision=True)
            if step % 100 == 0:
                writer.add_histogram("weights", np.arange(9.0), step)
    [block], [of_hparams] = sorted(
        map(blocks_of, tmp_path.iterdir()), key=lambda blocks: len(blocks[0].hparams)
    )
    expected = [list(range(300)), list(range(1, 301)), [step / 4 for step in range(300)]]
    found = {tag: [column.tolist() for column in series] for tag, series in block.scalars.items()}
    assert found == dict.fromkeys(["old", "new", "double"], expected)
    assert (block.texts, block.damaged) == ({"notes/text_summary": "hello"}, [])
    assert (of_hparams.hparams, list(of_hparams.scalars)) == (settings, ["score"])


def test_stable_baselines3s_hparams(tmp_path):
    logger = configure(str(tmp_path), ["tensorboard"])
    logger.record("hparams", HParam({"algorithm": "PPO", "gamma": 0.99}, {"rollout/ep_rew_mean": 0}))
    logger.dump(0)
    logger.close()
    [[block]] = map(blocks_of, tmp_path.iterdir())
    assert block.hparams == {"algorithm": "PPO", "gamma": 0.99}


def test_tensorflows_hparams_and_text(path):
    image = Summary.Value(
        tag="frame",
        tensor=make_tensor_proto([b"1", b"1", b"PNG"]),
        metadata={"plugin_data": {"plugin_name": "images"}},
    )
    unreadable = Summary.Value(metadata={"plugin_data": {"plugin_name": "hparams", "content": b"\xff"}})
    settings = hp.hparams_pb({"units": 16, "optimizer": "adam", "bias": False}).value
    values = [*settings, *text_pb("notes", ["one", "two"]).value, image, unreadable]
    path.write_bytes(b"".join(framed(event(0, value)) for value in values))
    [block] = blocks_of(path)
    assert block.hparams == {"units": 16, "optimizer": "adam", "bias": False}
    assert block.hparams["bias"] is False
    assert (block.texts, block.scalars, block.damaged) == ({"notes": "one"}, {}, [])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_fuzzed_files(in_blocks, seed):
    rng = random.Random(seed)
    for _ in range(60):
        payloads = any_payloads(rng, 300)
        # Repeated, and with sound checksums, so that they are taken for kinds of event.
        for payload in rng.sample(payloads, 40):
            payloads += [changed(rng, payload[:300])] * 20 + [changed(rng, payload[:300]) for _ in range(5)]
        rng.shuffle(payloads)
        data = b"".join(map(framed, payloads))
        for _ in range(rng.randrange(3)):
            data = changed(rng, data)
        assert in_blocks(data) == one_at_a_time(data)
