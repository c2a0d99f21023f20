package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"time"
)

// javaLeadIn lets the client's JVM compile its hot code.
const javaLeadIn = 30 * time.Second

// runJava runs java/Load.java on a topic of its own.
func runJava(ctx context.Context, w workload) (figures, error) {
	classPath, err := os.ReadFile(built("controller.classpath"))
	if err != nil {
		return figures{}, fmt.Errorf("the Java client was not fetched, which takes Java and Maven: %w", err)
	}
	topic := fmt.Sprint("java-", time.Now().UnixMilli())
	var result benchResult
	if _, err := raftmq(ctx, &result, "bench", "--json", "--topic", topic, "--in-flight", "1", "--warmup", "0s", "--duration", "10ms"); err != nil {
		return figures{}, err // that was to create the topic
	}
	logs, err := os.MkdirTemp("", "raftmq-benchmark-")
	if err != nil {
		return figures{}, err
	}
	defer os.RemoveAll(logs)
	cpu, err := runForJSON(exec.CommandContext(ctx, "java", "-Xms1g", "-Xmx1g", "-Duser.home="+logs, "-cp", string(classPath), built("Load.java"),
		address(nameServerPort), topic, strconv.Itoa(w.inFlight), strconv.Itoa(messageBytes),
		strconv.FormatInt(javaLeadIn.Milliseconds(), 10), strconv.FormatInt(w.duration.Milliseconds(), 10)), &result)
	return result.figures(cpu), err
}
