# A build in which one generated file takes most of the time.
FUNCTIONS = $(if $(CURED),1,250)

library.a: util.o net.o grammar.o store.o
	ar rc $@ $^

%.o: %.c
	gcc -O2 -c $<

grammar.c:
	seq $(FUNCTIONS) | sed 's|.*|int f&(int *p, int n) { int s = &; while (n--) \
	    s += p[n] * s / (n + &) + p[s % 7] % &; return s; }|' >$@

util.c net.c store.c:
	echo 'int $(basename $@)(void) { return 1; }' >$@
