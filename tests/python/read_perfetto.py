"""Reads a trace with Perfetto's own schema, and prints how many slices of each name it has."""
import collections
import json
import sys

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

with open(sys.argv[1], "rb") as file:
    trace = Trace.FromString(file.read())
size = trace.ByteSize()
trace.DiscardUnknownFields()
assert trace.ByteSize() == size, "some fields are not in the schema"

tracks, slices = {}, collections.Counter()
for packet in trace.packet:
    assert packet.trusted_packet_sequence_id
    if packet.HasField("track_descriptor"):
        descriptor = packet.track_descriptor
        assert not descriptor.parent_uuid or descriptor.parent_uuid in tracks
        tracks.setdefault(descriptor.uuid, [])
        continue
    event = packet.track_event
    begun = tracks[event.track_uuid]
    if event.type == TrackEvent.TYPE_SLICE_BEGIN:
        begun.append((event.name, packet.timestamp))
    elif event.type == TrackEvent.TYPE_SLICE_END:
        name, began = begun.pop()
        assert began <= packet.timestamp
        slices[name] += 1
print(json.dumps(slices))
