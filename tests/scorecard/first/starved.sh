#!/bin/sh
# Becomes the mixer, on one CPU with a neighbour that is not its descendant.
cpu=$(taskset -cp $$ | grep -o '[0-9]*$')
(taskset -c "$cpu" transcoder &)
exec taskset -c "$cpu" nice -n 10 mixer
