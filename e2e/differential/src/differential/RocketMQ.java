package differential;

import org.apache.rocketmq.broker.BrokerStartup;
import org.apache.rocketmq.namesrv.NamesrvStartup;

/** Runs a stock name server and a stock broker in one JVM. The arguments are their files of settings. */
public final class RocketMQ {
    private RocketMQ() {}

    public static void main(String[] args) {
        NamesrvStartup.main(new String[] {"-c", args[0]});
        BrokerStartup.main(new String[] {"-c", args[1]});
    }
}
