"""`export --perfetto`, read by Perfetto's own schema, against the rows that h5py reads."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace

import h5py
import pytest
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as schema

from harness import (
    RANKSCOPE,
    RECORDED,
    STIFF,
    profile,
    profile_on_double,
    program,
    rankscope,
    run,
    script,
)
from reading import Trace


class Timeline:
    """Replays the packets as Perfetto does: by time, and in a tie in the file's order."""

    def __init__(self, path, *flags):
        rankscope("export", path, "--perfetto", "job.pftrace", *flags)
        trace = schema.Trace.FromString(Path("job.pftrace").read_bytes())
        size = trace.ByteSize()
        trace.DiscardUnknownFields()
        assert trace.ByteSize() == size
        assert trace.packet[0].sequence_flags == schema.TracePacket.SEQ_INCREMENTAL_STATE_CLEARED
        self.tracks, self.texts, events = {}, {}, []
        for packet in trace.packet:
            assert packet.trusted_packet_sequence_id
            if packet.HasField("track_descriptor"):
                self.tracks[packet.track_descriptor.uuid] = packet.track_descriptor
            for field, (entry,) in packet.interned_data.ListFields():
                self.texts[field.name, entry.iid] = getattr(entry, "name", "") or entry
            if packet.HasField("track_event"):
                events.append((packet.timestamp, packet.track_event, self.slice_of(packet)))
        self.slices, self.arrows = [], []
        self.replay(sorted(events, key=lambda each: each[0]))

    def slice_of(self, packet):
        event = packet.track_event
        if event.type == event.TYPE_SLICE_END:
            return None
        track = self.tracks[event.track_uuid]
        details = {
            self.texts["debug_annotation_names", each.name_iid]: (
                self.texts["debug_annotation_string_values", each.string_value_iid].str.decode()
                if each.string_value_iid
                else each.int_value
            )
            for each in event.debug_annotations
        }
        return SimpleNamespace(
            rank=int(re.match(r"Rank (\d+)", self.tracks[track.parent_uuid].name)[1]),
            track=track.name,
            name=self.texts["event_names", event.name_iid],
            start=packet.timestamp,
            end=packet.timestamp,
            details=details,
        )

    def replay(self, events):
        stacks, flows = defaultdict(list), {}
        for time, event, new in events:
            if not new:
                stacks[event.track_uuid].pop().end = time
                continue
            if event.type == event.TYPE_SLICE_BEGIN:
                stacks[event.track_uuid].append(new)
                self.slices.append(new)
            for flow in [*event.flow_ids, *event.terminating_flow_ids]:
                self.arrows += [(flows.pop(flow), new)] if flow in flows else []
            flows |= dict.fromkeys(event.flow_ids, new)
        assert not any(stacks.values())

    def spans(self):
        recorded = [each for each in self.slices if "sampled stack" not in each.track]
        return Counter((each.rank, each.start, each.end) for each in recorded)

    def arrows_to(self, is_wanted):
        pairs = [(a, b) for a, b in self.arrows if is_wanted(b)]
        return Counter((a.rank, a.start, b.rank, b.start) for a, b in pairs)


def rows_of(trace):
    names = "mpi", "nccl", "cuda_calls", "kernels", "copies", "memsets", "nvtx", "gaps"
    return [row for name in names if name in trace.tables for row in trace.rows(name)]


def spans_of(rows):
    return Counter((row.rank, row.start, row.end) for row in rows)


def messages_of(trace):
    return Counter((a.rank, a.start, b.rank, b.end) for a, b in trace.messages()[0])


@pytest.mark.sanitized
@pytest.mark.parametrize("name", ["heat-stiff", "paging"])
def test_a_real_gpus_trace_has_every_row_message_and_launch(name):
    trace, timeline = Trace(RECORDED / f"{name}.h5"), Timeline(RECORDED / f"{name}.h5")
    assert timeline.spans() == spans_of(rows_of(trace))
    assert timeline.arrows_to(lambda end: end.name == "received") == messages_of(trace)
    calls = {(row.rank, row.correlation): row.start for row in trace.rows("cuda_calls")}
    work = [row for table in ("kernels", "copies", "memsets") for row in trace.rows(table)]
    launches = [(row, calls.get((row.rank, row.correlation))) for row in work]
    assert timeline.arrows_to(lambda end: end.track.startswith("GPU-")) == Counter(
        (row.rank, start, row.rank, row.start) for row, start in launches if start
    )


def test_slices_have_their_names_tracks_and_details():
    trace, timeline = Trace(STIFF), Timeline(STIFF, "--ranks", 2)
    kernel = next(each for each in timeline.slices if each.name == "react(float*, int, int)")
    assert kernel.track == trace.rows("gpus")[0].uuid[:12] + ", stream 7"
    assert (kernel.details["grid_x"], kernel.details["block_x"]) == (65536, 256)
    send = next(each for each in timeline.slices if each.name == "MPI_Isend")
    row = trace.rows("mpi", 2, function="MPI_Isend")[0]
    assert send.track == f"Thread {row.thread}" and "heat_cuda" in send.details["called_from"]
    assert (send.details["peer"], send.details["bytes"]) == (row.peer, row.bytes)


@pytest.mark.sanitized
@pytest.mark.parametrize("name", ["ddp-even", "nccl-graphs"])
def test_nccl_calls_lie_on_their_threads_with_what_matches_them(name):
    trace, timeline = Trace(RECORDED / f"{name}.h5"), Timeline(RECORDED / f"{name}.h5")
    assert timeline.spans() == spans_of(rows_of(trace))
    shown = Counter(
        (each.rank, each.track, each.name, each.details["comm"], each.details["sequence"])
        for each in timeline.slices
        if "comm" in each.details and each.name.startswith("nccl")
    )
    assert shown and shown == Counter(
        (row.rank, f"Thread {row.thread}", row.function, row.comm, row.sequence)
        for row in trace.rows("nccl")
    )


def test_filters_keep_what_overlaps_and_cut_it_to_the_range():
    timeline = Timeline(STIFF, "--ranks", "1-2", "--time", "1.7s:1.71s")
    assert timeline.spans() == Counter(
        (row.rank, max(row.start, 1700 * 10**6), min(row.end, 1710 * 10**6))
        for row in rows_of(Trace(STIFF))
        if row.rank in (1, 2) and row.end >= 1.7e9 and row.start < 1.71e9
    )
    assert {(a.rank, b.rank) for a, b in timeline.arrows} == {(1, 1), (1, 2), (2, 1), (2, 2)}


def test_wildcards_probes_and_polls_of_a_random_program_get_the_right_arrows():
    profile(3, *script("random_program.py"), 1, 20)
    trace, timeline = Trace(), Timeline("job.h5")
    assert timeline.arrows_to(lambda _: True) == messages_of(trace) != {}
    assert timeline.spans() == spans_of(rows_of(trace))


def test_kernels_that_overlap_without_nesting_keep_their_times_and_odd_names():
    name = "é\n" * 99
    profile_on_double(1, f"gpu.start(0)\nfor _ in range(600): gpu.launch({name!r}, 1000)")
    with h5py.File("job.h5", "r+") as file:
        file["kernels/duration"][:] = [10**9 + i * 7919 % 10**6 for i in range(600)]
    timeline = Timeline("job.h5")
    assert timeline.spans() == spans_of(rows_of(Trace()))
    assert {each.name for each in timeline.slices if "stream" in each.track} == {name}


def test_timelines_and_tables_are_streamed():
    profile(1, program("mpi_calls"), 300_000)
    for flag in ("--perfetto=-", "--csv=mpi"):
        command = ["/usr/bin/time", "--format", "%M", RANKSCOPE, "export", "job.h5", flag]
        result = run("sh", "-c", '"$@" | wc -c', "-", *command)
        assert 1024 * int(result.stderr.split()[-1]) < 70e6 < int(result.stdout)
    assert "spreadsheets show only the first 1048575" in result.stderr


def test_each_sample_lies_in_slices_of_its_functions():
    profile(1, program("slow_code"), "sleeping")
    slices = [each for each in Timeline("job.h5").slices if "sampled stack" in each.track]
    samples = [each for each in Trace().stacks(0) if each.weight]
    assert samples and len(slices) < sum(len(each.functions) for each in samples) / 2
    for sample in samples:
        around = [
            each.name
            for each in slices
            if each.start <= sample.start < each.end and f"Thread {sample.thread}," in each.track
        ]
        assert sorted(around) == sorted(sample.functions)
