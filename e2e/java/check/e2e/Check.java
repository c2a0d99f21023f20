package e2e;

import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.Objects;
import java.util.concurrent.Callable;

/** Assertions and waits. */
final class Check {
    /** Bounds every wait; long enough for a busy machine. */
    static final long PATIENCE_MS = 120_000;

    /** Something to do that may throw. */
    interface Step {
        void run() throws Exception;
    }

    /** Runs a step and prints "PASS name", or its failure on lines that start with "FAIL name". */
    static void report(String name, Step step) {
        long start = System.currentTimeMillis();
        try {
            step.run();
            System.out.println("PASS " + name + " in " + (System.currentTimeMillis() - start) + " ms");
        } catch (Throwable failure) {
            var trace = new StringWriter();
            failure.printStackTrace(new PrintWriter(trace));
            trace.toString().lines().forEach(line -> System.out.println("FAIL " + name + " " + line));
        }
    }

    static void that(boolean holds, String otherwise) {
        if (!holds) {
            throw new AssertionError(otherwise);
        }
    }

    static void equal(Object expected, Object actual, String what) {
        if (!Objects.equals(expected, actual)) {
            throw new AssertionError("%s: expected %.600s but got %.600s".formatted(what, expected, actual));
        }
    }

    /** Repeats a step until it throws nothing. */
    static void eventually(Step step) throws Exception {
        persist(() -> {
            step.run();
            return null;
        });
    }

    /** Repeats a call until it returns, as an application does while its route names a dead node. */
    static <T> T persist(Callable<T> call) throws Exception {
        long deadline = System.currentTimeMillis() + PATIENCE_MS;
        while (true) {
            try {
                return call.call();
            } catch (Exception | AssertionError failure) {
                if (System.currentTimeMillis() > deadline) {
                    throw failure;
                }
                Thread.sleep(200);
            }
        }
    }
}
