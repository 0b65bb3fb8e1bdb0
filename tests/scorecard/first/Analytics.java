/** A job whose live data nearly fills the heap, and which replaces it bit by bit. */
public final class Analytics {
    private static final long[][] WINDOW = new long[700000][];

    static void bufferEvents(int from, int count) {
        for (int event = from; event < from + count; event++) {
            WINDOW[event] = new long[6];
        }
    }

    static void processWindow() {
        for (int from = 0; from < WINDOW.length; from += 1000) {
            bufferEvents(from, 1000);
        }
    }

    public static void main(String[] arguments) {
        long end = System.currentTimeMillis() + 60000;
        processWindow();
        System.out.println("ready");
        while (System.currentTimeMillis() < end) {
            processWindow();
        }
    }
}
