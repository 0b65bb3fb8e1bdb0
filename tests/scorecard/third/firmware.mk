# Generates the sources of a small firmware image, then compiles, links and packs them.
MODULES := uart timers keymap protocol display battery
STATES := 6
protocol.c: STATES := 240

image.gz: image.so
	gzip -c $< >$@

image.so: $(MODULES:=.o)
	gcc -shared -o $@ $^

%.o: %.c
	gcc -O2 -fPIC -c $< -o $@

$(MODULES:=.c): %.c:
	seq $(STATES) | sed 's/.*/int $*&(int *p, int n) { int s = 0; $(LOOP) return s; }/' >$@

LOOP := while (n--) s += p[n] % (& + 2) ? p[n] * & : s >> 3;
