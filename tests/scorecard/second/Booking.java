// A ticket service, whose prices are worked out again in the background.
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.Executors;

public final class Booking {
    private static final boolean CURED = !System.getenv().getOrDefault("CURED", "").isEmpty();
    private double[] prices = new double[2000];

    private void repriceSeats(long day) {
        double[] fresh = new double[2000];
        synchronized (CURED ? fresh : this) {
            for (int seat = 0; seat < fresh.length; seat++) {
                double demand = 1 + (seat + day) % 17;
                for (int step = 0; step < 6000; step++) {
                    demand = Math.sqrt(demand * 1.7 + step % 13);
                }
                fresh[seat] = 20 + demand;
            }
        }
        synchronized (this) {
            prices = fresh;
        }
    }

    private synchronized double priceOf(int seat) {
        return prices[seat % prices.length];
    }

    private void showOffer(HttpExchange exchange) throws IOException {
        int seat = Integer.parseInt(exchange.getRequestURI().getQuery());
        byte[] body = ("{\"price\": " + priceOf(seat) + "}").getBytes(StandardCharsets.UTF_8);
        exchange.sendResponseHeaders(200, body.length);
        exchange.getResponseBody().write(body);
        exchange.close();
    }

    public static void main(String[] arguments) throws IOException, InterruptedException {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        Booking booking = new Booking();
        int port = Integer.parseInt(System.getenv("PORT"));
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", port), 64);
        server.createContext("/offer", booking::showOffer);
        server.setExecutor(Executors.newFixedThreadPool(8));
        server.start();
        long end = System.currentTimeMillis() + 120_000;
        for (long day = 0; System.currentTimeMillis() < end; day++) {
            booking.repriceSeats(day);
            Thread.sleep(10);
        }
        System.exit(0);
    }
}
