// A billing run that keeps all accounts in memory, in a heap that it has outgrown.
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

public final class Billing {
    private record Account(int plan, long minutes) {}

    private static final int ACCOUNTS = 620_000;
    private static final Map<Integer, Account> accounts = new HashMap<>();
    private static long printed;

    private static List<String> itemizeCalls(Account account) {
        List<String> lines = new ArrayList<>();
        for (int call = 0; call < 40; call++) {
            lines.add("Call " + call + ": " + (account.minutes() + call) * account.plan() + " ct");
        }
        return lines;
    }

    private static void billBatch(int batch) {
        for (int i = 0; i < 4000; i++) {
            for (String line : itemizeCalls(accounts.get((batch * 4000 + i) % ACCOUNTS))) {
                printed += line.length();
            }
        }
    }

    public static void main(String[] arguments) {
        for (int id = 0; id < ACCOUNTS; id++) {
            accounts.put(id, new Account(1 + id % 4, id % 900));
        }
        long start = System.currentTimeMillis();
        for (int batch = 1; System.currentTimeMillis() < start + 60_000; batch++) {
            billBatch(batch);
            if (batch == 5) {
                System.out.println("ready: " + (System.currentTimeMillis() - start) / 5 + " ms");
            }
        }
        System.out.println(printed + " characters");
    }
}
