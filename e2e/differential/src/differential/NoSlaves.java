package differential;

import org.apache.rocketmq.store.ha.DefaultHAService;

/** Keeps the port for slaves closed: RocketMQ opens it on every interface, whatever its bindAddress. */
public final class NoSlaves extends DefaultHAService {
    @Override
    public void start() {}
}
