package e2e;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Phaser;

/**
 * Runs the scenarios named by its arguments, all at once, against the name servers in the property
 * rocketmq.namesrv.addr.
 *
 * <p>When every scenario has reached its middle it prints MIDDLE and waits for a line on standard
 * input, so that the caller can kill a node. The line lists the name servers for clients that start
 * later, since a 5.x consumer fails to start if it happens to ask a dead one.
 */
public final class Main {
    public static void main(String[] names) throws Exception {
        var middle = new Phaser(names.length) {
            @Override
            protected boolean onAdvance(int phase, int parties) {
                if (phase == 1) {
                    askCaller();
                }
                return false;
            }
        };
        List<Thread> threads = new ArrayList<>();
        for (String name : names) {
            var thread = new Thread(() -> run(name, middle), name);
            thread.start();
            threads.add(thread);
        }
        for (Thread thread : threads) {
            thread.join();
        }
        Runtime.getRuntime().halt(0); // shutting dozens of clients down in turn would only cost time
    }

    private static void run(String name, Phaser middle) {
        Check.report(name, () -> {
            var scenario = (Scenario) Class.forName("e2e." + name + "Scenario").getDeclaredConstructor().newInstance();
            scenario.runWith(middle);
        });
        middle.arriveAndDeregister();
    }

    private static void askCaller() {
        System.out.println("MIDDLE");
        try {
            System.setProperty("rocketmq.namesrv.addr", new BufferedReader(new InputStreamReader(System.in)).readLine());
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
