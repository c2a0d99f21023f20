package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/raftmq/raftmq/internal/notation"
)

// Topic is a topic that exists from the start. Zero values take the broker's defaults.
type Topic struct {
	Name      string
	Queues    int // in each group
	Retention time.Duration
}

const maxTopicQueues = 1024

var (
	topicPattern = regexp.MustCompile(`^[A-Za-z0-9%|_-]{1,127}$`)
	topicName    = kind[string]{name: "name", parse: func(s string) (string, error) {
		if !topicPattern.MatchString(s) {
			return "", fmt.Errorf("%q is not a topic name: use 1 to 127 letters, digits, '%%', '|', '_' or '-'", s)
		}
		return s, nil
	}}
	topicAge = kind[time.Duration]{name: "duration", parse: func(s string) (time.Duration, error) {
		d, err := notation.ParseRetention(s)
		if err == nil && d > 0 && d < time.Second {
			err = fmt.Errorf("%q would drop messages before anyone reads them: use 1s or more", s)
		}
		return d, err
	}}
	topicQueues = between(1, maxTopicQueues)
	topic       = kind[Topic]{name: "topic", parse: parseTopic, decode: decodeTopic}
)

// parseTopic reads NAME[:QUEUES[:RETENTION]].
func parseTopic(s string) (t Topic, err error) {
	topicText, rest, _ := strings.Cut(s, ":")
	queues, retention, _ := strings.Cut(rest, ":")
	t.Name, err = topicName.parse(topicText)
	if err == nil && queues != "" {
		t.Queues, err = topicQueues.parse(queues)
	}
	if err == nil && retention != "" {
		t.Retention, err = topicAge.parse(retention)
	}
	if err != nil {
		return Topic{}, fmt.Errorf("in NAME[:QUEUES[:RETENTION]], %w", err)
	}
	return t, nil
}

func decodeTopic(node *yaml.Node) (t Topic, err error) {
	err = eachKey(node, []string{"name", "queues", "retention"}, func(key string, value *yaml.Node) (err error) {
		switch key {
		case "name":
			t.Name, err = topicName.fromYAML(value)
		case "queues":
			t.Queues, err = topicQueues.fromYAML(value)
		case "retention":
			t.Retention, err = topicAge.fromYAML(value)
		}
		return err
	})
	if err == nil && t.Name == "" {
		err = errors.New(`this topic has no "name"`)
	}
	return t, err
}
