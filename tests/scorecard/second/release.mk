# Builds a release: a small tool, its notes, and its packed data.
LEVEL = $(if $(CURED),-0,-6)

SHA256SUMS: tool.o notes.txt.gz regions.csv.xz postcodes.csv.xz
	sha256sum $^ >$@

tool.c:
	echo 'int main(void) { return 0; }' >$@

tool.o: tool.c
	gcc -O2 -c -o $@ $<

notes.txt:
	seq -f 'Fixed issue %g.' 300 >$@

regions.csv:
	seq -f '%g,region' 400 >$@

postcodes.csv:
	seq 10000 500000 >$@

%.gz: %
	gzip -kf $<

%.xz: %
	xz -kf $(LEVEL) $<
