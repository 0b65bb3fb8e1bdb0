import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetSocketAddress;
import java.net.URL;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/** A booking service on the JDK's HTTP server. The argument is the number of workers. */
public final class Booking {
    private static final boolean CURED = !System.getenv("CURED").isEmpty();
    private static final Object SEATS = new Object();
    private static long free = 1000000;

    static long planItinerary(int legs) {
        long best = 1;
        for (int leg = 0; leg < legs; leg++) {
            best = (best ^ best >> 7) * 31 + leg;
        }
        return best;
    }

    static long searchTrips() {
        return planItinerary(CURED ? 10 : 15000000);
    }

    static long requestFare() throws IOException {
        URL url = new URL("http://127.0.0.1:" + System.getenv("BACKEND1") + "/price/50");
        try (InputStream reply = url.openStream()) {
            return reply.readAllBytes().length;
        }
    }

    static long awaitConfirmation() throws InterruptedException {
        Thread.sleep(CURED ? 0 : 40);
        return 1;
    }

    static Void reconcileSeats() throws InterruptedException {
        while (!CURED) {
            synchronized (SEATS) {
                Thread.sleep(120);
            }
            Thread.sleep(20);
        }
        return null;
    }

    static long takeSeat() {
        synchronized (SEATS) {
            return free--;
        }
    }

    static void route(HttpServer server, String path, Callable<Long> handler) {
        server.createContext(path, exchange -> {
            try (exchange) {
                byte[] body = handler.call().toString().getBytes();
                exchange.sendResponseHeaders(200, body.length);
                exchange.getResponseBody().write(body);
            } catch (Exception error) {
                throw new IOException(error);
            }
        });
    }

    public static void main(String[] arguments) throws Exception {
        // Otherwise each answer waits 40 ms for a delayed acknowledgement.
        System.setProperty("sun.net.httpserver.nodelay", "true");
        int port = Integer.parseInt(System.getenv("PORT"));
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", port), 64);
        server.setExecutor(Executors.newFixedThreadPool(Integer.parseInt(arguments[0])));
        route(server, "/trips", Booking::searchTrips);
        route(server, "/fare", Booking::requestFare);
        route(server, "/confirm", Booking::awaitConfirmation);
        route(server, "/seat", Booking::takeSeat);
        route(server, "/health", () -> 1L);
        if (arguments.length > 1) {
            Executors.newSingleThreadExecutor().submit(Booking::reconcileSeats);
        }
        server.start();
        TimeUnit.MINUTES.sleep(1);
        System.exit(0);
    }
}
