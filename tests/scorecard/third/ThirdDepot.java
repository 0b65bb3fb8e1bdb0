// A warehouse service with a request pool and scheduled jobs: ThirdDepot PRODUCTS [nightly].
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.Map;
import java.util.Queue;
import java.util.TreeMap;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntFunction;

public final class ThirdDepot {
    private record ThirdProduct(int id, String sku, int cents) {}

    private static final boolean CURED = !System.getenv().getOrDefault("CURED", "").isEmpty();
    private static final Map<Integer, Integer> SHELVES = new HashMap<>();
    private static final Queue<Integer> RETURNS = new ArrayDeque<>();
    private static final LongAdder REQUESTS = new LongAdder();
    private static ThirdProduct[] products;

    private ThirdDepot() {}

    private static void awaitScanner() {
        LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(100));
    }

    private static void restockReturns() {
        synchronized (RETURNS) {
            awaitScanner();
            synchronized (SHELVES) {
                while (!RETURNS.isEmpty()) {
                    SHELVES.merge(RETURNS.remove(), 1, Integer::sum);
                }
            }
        }
    }

    private static void recallDamaged() {
        synchronized (SHELVES) {
            awaitScanner();
            synchronized (RETURNS) {
                RETURNS.addAll(SHELVES.keySet());
                SHELVES.clear();
            }
        }
    }

    private static Object buildFacets(int page) {
        Map<String, Integer> facets = new TreeMap<>();
        for (int i = 0; i < 2000; i++) {
            ThirdProduct product = products[(page * 2000 + i) % products.length];
            StringBuilder label = new StringBuilder(2048);
            label.append("under ").append(product.cents() / 1000 * 10 + 10);
            facets.merge(label.toString(), 1, Integer::sum);
        }
        return facets;
    }

    private static void route(HttpServer server, String prefix, IntFunction<Object> answer) {
        server.createContext(prefix, exchange -> {
            int id = Integer.parseInt(exchange.getRequestURI().getPath().replace(prefix, ""));
            byte[] body = answer.apply(id).toString().getBytes(StandardCharsets.UTF_8);
            REQUESTS.increment();
            exchange.sendResponseHeaders(200, body.length);
            exchange.getResponseBody().write(body);
            exchange.close();
        });
    }

    public static void main(String[] arguments) throws IOException {
        products = new ThirdProduct[CURED ? 20000 : Integer.parseInt(arguments[0])];
        for (int id = 0; id < products.length; id++) {
            products[id] = new ThirdProduct(id, "SKU-" + (10000000 + id), id * 37 % 9000);
        }
        ScheduledExecutorService jobs = Executors.newScheduledThreadPool(4);
        jobs.scheduleAtFixedRate(REQUESTS::reset, 1, 1, TimeUnit.SECONDS);
        jobs.schedule(() -> System.exit(0), 2, TimeUnit.MINUTES);
        if (arguments.length > 1) {
            jobs.scheduleAtFixedRate(ThirdDepot::restockReturns, 0, 200, TimeUnit.MILLISECONDS);
            jobs.scheduleAtFixedRate(ThirdDepot::recallDamaged, 0, 200, TimeUnit.MILLISECONDS);
        }
        System.setProperty("sun.net.httpserver.nodelay", "true");
        int port = Integer.parseInt(System.getenv("PORT"));
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", port), 64);
        route(server, "/item/", id -> products[id % products.length].sku());
        route(server, "/browse/", ThirdDepot::buildFacets);
        server.setExecutor(Executors.newFixedThreadPool(6));
        server.start();
    }
}
