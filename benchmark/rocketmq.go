package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// javaFlags are those of RocketMQ's own start script, with a heap that fits three times.
var javaFlags = strings.Fields(`-server -XX:+UseG1GC -XX:G1HeapRegionSize=16m -XX:G1ReservePercent=25
	-XX:InitiatingHeapOccupancyPercent=30 -XX:SoftRefLRUPolicyMSPerMB=0
	--add-opens=java.base/java.nio=ALL-UNNAMED --add-opens=java.base/sun.nio.ch=ALL-UNNAMED --add-opens=java.base/jdk.internal.ref=ALL-UNNAMED
	--add-opens=java.base/jdk.internal.misc=ALL-UNNAMED`)

// brokerSettings keep a loaded broker from refusing sends that have waited.
const brokerSettings = `brokerClusterName=bench
brokerName=broker-a
brokerIP1=127.0.0.1
brokerIP2=127.0.0.1
bindAddress=127.0.0.1
waitTimeMillsInSendQueue=10000
osPageCacheBusyTimeOutMills=10000
diskMaxUsedSpaceRatio=90
`

// startDLedger starts RocketMQ 4.9 as three DLedger nodes, which acknowledge from memory.
func startDLedger(ctx context.Context, f *fleet) (cluster, error) {
	peers := fmt.Sprintf("n0-%s;n1-%s;n2-%s", address(20), address(120), address(220))
	return startRocketMQ(ctx, f, "dledger", "", 3, func(node int) string {
		return fmt.Sprintf("enableDLegerCommitLog=true\nenableBatchPush=true\ndLegerGroup=bench\ndLegerPeers=%s\ndLegerSelfId=n%d\n", peers, node)
	})
}

// startController starts RocketMQ 5 as three replicas under a controller. A send waits for the
// master's fsync, and for one slave to have the message in memory.
func startController(ctx context.Context, f *fleet) (cluster, error) {
	controller := fmt.Sprintf("enableControllerInNamesrv=true\ncontrollerDLegerGroup=controller\ncontrollerDLegerPeers=n0-%s\n"+
		"controllerDLegerSelfId=n0\ncontrollerStorePath=controller\n", address(2))
	return startRocketMQ(ctx, f, "controller", controller, 3, func(node int) string {
		return fmt.Sprintf("enableControllerMode=true\ncontrollerAddr=%s\nbrokerId=-1\nbrokerRole=SLAVE\nflushDiskType=SYNC_FLUSH\n"+
			"inSyncReplicas=2\nminInSyncReplicas=2\nhaListenPort=%d\n", address(2), basePort+100*node+11)
	})
}

// startOneBroker starts RocketMQ 5 with no replica. It acknowledges from memory.
func startOneBroker(ctx context.Context, f *fleet) (cluster, error) {
	return startRocketMQ(ctx, f, "controller", "", 1, func(int) string { return "" })
}

func startRocketMQ(ctx context.Context, f *fleet, release, nameServerSettings string, nodes int, nodeSettings func(node int) string) (cluster, error) {
	err := startNameServer(f, release, nameServerSettings)
	for node := 0; node < nodes && err == nil; node++ {
		err = startJava(f, release, fmt.Sprint("n", node), "broker.BrokerStartup", "2g", brokerSettingsOf(node)+nodeSettings(node), "-c")
	}
	if err != nil {
		return nil, err
	}
	c := remoting{noPops: release == "dledger"}
	return c, c.awaitSends(ctx)
}

// startProxy starts RocketMQ 5's proxy in local mode, which holds one broker and acknowledges from memory.
func startProxy(ctx context.Context, f *fleet) (cluster, error) {
	file, err := f.write("proxy.json", fmt.Sprintf(`{"rocketMQClusterName": "bench", "namesrvAddr": %q, "grpcServerPort": %d, "remotingListenPort": %d}`,
		address(nameServerPort), basePort+grpcPort, basePort+grpcPort+1))
	if err == nil {
		err = startNameServer(f, "proxy", "")
	}
	if err == nil {
		err = startJava(f, "proxy", "n0", "proxy.ProxyStartup", "2g", brokerSettingsOf(0), "-pm", "local", "-pc", file, "-n", address(nameServerPort), "-bc")
	}
	if err != nil {
		return nil, err
	}
	c := remoting{grpc: []string{address(grpcPort)}}
	return c, c.awaitSends(ctx)
}

func brokerSettingsOf(node int) string {
	return fmt.Sprintf("%snamesrvAddr=%s\nlistenPort=%d\n", brokerSettings, address(nameServerPort), basePort+100*node+10)
}

func startNameServer(f *fleet, release, settings string) error {
	for _, name := range []string{"conf/logback_namesrv.xml", "conf/logback_broker.xml"} {
		if _, err := f.write(name, `<configuration><root level="OFF"/></configuration>`); err != nil {
			return err
		}
	}
	return startJava(f, release, "namesrv", "namesrv.NamesrvStartup", "256m", fmt.Sprintf("listenPort=%d\nbindAddress=127.0.0.1\n%s", basePort+nameServerPort, settings), "-c")
}

// startJava passes a file with the settings after the arguments.
func startJava(f *fleet, release, name, class, heap, settings string, arguments ...string) error {
	classPath, err := os.ReadFile(built(release + ".classpath"))
	if err != nil {
		return fmt.Errorf("RocketMQ was not fetched, which takes Java and Maven: %w", err)
	}
	file, err := f.write(name+".conf", settings)
	if err != nil {
		return err
	}
	return f.start("java", slices.Concat(javaFlags, []string{
		"-Xms" + heap, "-Xmx" + heap, "-Duser.home=" + filepath.Join(f.dir, name), "-Drocketmq.home.dir=" + f.dir, "-DRMQ_PROXY_HOME=" + f.dir,
		"-cp", string(classPath), "org.apache.rocketmq." + class,
	}, arguments, []string{file})...)
}
