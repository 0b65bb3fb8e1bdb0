import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;

/**
 * For the benchmark: each line on standard input starts a round, and gets the nanoseconds that it
 * took for each microsecond that it ran. What is taken from a loop shows as gaps in its clock.
 */
final class Speed {
    private Speed() {}

    private static double interruptions(int depth) {
        if (depth > 0) {
            return interruptions(depth - 1);
        }
        long began = System.nanoTime();
        long last = began;
        long ran = 0;
        while (ran < 200_000_000) {
            long now = System.nanoTime();
            if (now - last < 2_000) {
                ran += now - last;
            }
            last = now;
        }
        return 1000.0 * (last - began) / ran;
    }

    public static void main(String[] arguments) throws IOException {
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
        while (lines.readLine() != null) {
            System.out.println(interruptions(20));
        }
    }
}
