import java.io.IOException;
import java.nio.channels.Selector;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.LongUnaryOperator;
import java.util.zip.CRC32;

/** Workloads with known answers: `Known NAME MILLISECONDS`. Tests find lines by their comments. */
public final class Known {
    private static final Object MONITOR = new Object();
    private static final ReentrantLock LOCK = new ReentrantLock();
    private static final LongUnaryOperator[] OPERATORS = {
        x -> x + 1, x -> x * 3, x -> x ^ 5, x -> x - 7,
    };
    private static volatile long sink;
    private static volatile Object kept;

    private Known() {}

    public static void main(String[] arguments) throws IOException, InterruptedException {
        long duration = Long.parseLong(arguments[1]);
        sink = cpuMilliseconds(); // This loads its classes before any trace.
        switch (arguments[0]) {
            case "split" -> {
                repeat(300, Known::split);
                gate();
                repeat(duration, Known::split);
            }
            case "mixed" -> {
                // Nothing is warm, so the code goes through every tier while it is traced.
                gate();
                repeat(duration, Known::mixed);
            }
            case "garbage" -> {
                gate();
                repeat(duration, Known::garbage);
            }
            case "virtual" -> {
                gate();
                onVirtualThread(() -> repeat(duration, Known::yielding));
            }
            case "waits" -> waits();
            default -> throw new IllegalArgumentException(arguments[0]);
        }
        gate();
    }

    /** Waits for a line of input, or for the end of it. */
    private static void gate() throws IOException {
        System.out.println("ready");
        System.in.read();
    }

    /** Goes on until the process has had that much CPU time, so that load takes no samples away. */
    private static void repeat(long milliseconds, Runnable work) {
        long goal = cpuMilliseconds() + milliseconds;
        for (long left = milliseconds; left > 0; left = goal - cpuMilliseconds()) {
            long end = System.nanoTime() + Math.max(left, 100) * 1_000_000;
            while (System.nanoTime() < end) {
                work.run();
            }
        }
    }

    private static long cpuMilliseconds() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toMillis();
    }

    private static void split() {
        sink = 0; // split begins
        three(); // split calls three
        one(); // split calls one
    }

    private static void three() {
        sink += spin(30_000); // three begins
    }

    private static void one() {
        sink += spin(10_000); // one begins
    }

    private static long spin(long rounds) {
        long state = rounds; // spin begins
        for (long round = 0; round < rounds; round += 1 + (state & 1)) {
            state = state * 6364136223846793005L + (state >>> 29);
        }
        return state;
    }

    /** Spends its time in short calls, dispatch stubs, intrinsics and native methods. */
    private static void mixed() {
        Map<String, List<Integer>> lists = new HashMap<>();
        for (int index = 0; index < 200; index++) {
            sink = OPERATORS[index % OPERATORS.length].applyAsLong(sink);
            lists.computeIfAbsent("key" + index % 17, key -> new ArrayList<>()).add(index);
        }
        byte[] text = Arrays.copyOf(lists.toString().getBytes(), 20_000);
        CRC32 checksum = new CRC32();
        checksum.update(text);
        sink += checksum.getValue() + fibonacci(14) + (long) Math.pow(sink % 9, 1.5);
        sink += lists.values().stream().mapToInt(List::size).sum();
        sink += Runtime.getRuntime().freeMemory();
    }

    private static int fibonacci(int number) {
        return number < 2 ? number : fibonacci(number - 1) + fibonacci(number - 2);
    }

    private static void garbage() {
        Object[] chain = null;
        for (int index = 0; index < 200_000; index++) {
            chain = new Object[] {chain};
        }
        kept = chain;
        System.gc();
    }

    private static void yielding() {
        split();
        Thread.yield();
    }

    /** By reflection, as Java 17 has no such threads and compiles this file. */
    private static void onVirtualThread(Runnable work) throws InterruptedException {
        try {
            var start = Thread.class.getMethod("startVirtualThread", Runnable.class);
            ((Thread) start.invoke(null, work)).join();
        } catch (ReflectiveOperationException absent) {
            work.run();
        }
    }

    /** Leaves threads in each kind of wait, and holds the locks that they want. */
    private static void waits() throws IOException, InterruptedException {
        Selector selector = Selector.open();
        LOCK.lock();
        synchronized (MONITOR) {
            start("a thread that wants the monitor", Known::wantMonitor);
            start("a thread that wants the lock", LOCK::lock);
            start("a thread that selects \u540d", () -> select(selector));
            start("a thread in compiled code", Known::warmThenPark);
            start("a thread in deoptimised code", Known::deoptimiseThenPark);
            Executors.newFixedThreadPool(1, work -> daemon("a thread of an idle pool", work))
                    .execute(() -> {});
            while (sink < 2) {
                Thread.sleep(10);
            }
            Thread.sleep(50);
            // Loading a second subclass discards the code that counted on there being only one.
            kept = Square.create();
            gate();
        }
    }

    private static Thread daemon(String name, Runnable work) {
        Thread thread = new Thread(work, name);
        thread.setDaemon(true);
        return thread;
    }

    private static void start(String name, Runnable work) {
        daemon(name, work).start();
    }

    private static void wantMonitor() {
        synchronized (MONITOR) {
            kept = null;
        }
    }

    private static void select(Selector selector) {
        try {
            selector.select();
        } catch (IOException error) {
            throw new IllegalStateException(error);
        }
    }

    private static void warmThenPark() {
        for (int round = 20_000; round >= 0; round--) {
            outer(round);
        }
    }

    private static void outer(int round) {
        inner(round);
    }

    private static void inner(int round) {
        parkAtZero(round);
    }

    private static void deoptimiseThenPark() {
        Shape shape = new Circle();
        for (int round = 20_000; round >= 0; round--) {
            draw(shape, round);
        }
    }

    private static void draw(Shape shape, int round) {
        shape.draw(round);
    }

    /** It has no branch, which compiled code would leave for the interpreter in the last round. */
    private static void parkAtZero(int round) {
        long isLast = (round - 1) >>> 31;
        arrive(isLast);
        LockSupport.parkUntil(isLast * Long.MAX_VALUE / 4096 + 1);
    }

    private static synchronized void arrive(long count) {
        sink += count;
    }

    private abstract static class Shape {
        abstract void draw(int round);
    }

    private static final class Circle extends Shape {
        @Override
        void draw(int round) {
            parkAtZero(round);
        }
    }

    private static final class Square extends Shape {
        static Object create() {
            return new Square();
        }

        @Override
        void draw(int round) {}
    }
}
