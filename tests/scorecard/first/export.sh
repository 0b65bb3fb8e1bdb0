#!/bin/sh
# Becomes the exporter, with a pipe to a compressor that is not its descendant.
mkfifo rows
(xz -6 -T1 <rows >/dev/null &)
exec exporter >rows
