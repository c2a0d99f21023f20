package protocol

// MasterID is the key, in BrokerData.Addresses, of the address that clients use.
const MasterID = 0

// Route answers GetRoute. It must go on the wire without whitespace: the Go client splits its text.
type Route struct {
	Brokers       []BrokerData `json:"brokerDatas"`
	FilterServers struct{}     `json:"filterServerTable"`
	Queues        []QueueData  `json:"queueDatas"`
}

// BrokerData gives the addresses of one broker name.
type BrokerData struct {
	Addresses map[int]string `json:"brokerAddrs"`
	Name      string         `json:"brokerName"`
	Cluster   string         `json:"cluster"`
}

// QueueData gives a topic's queues under one broker name.
type QueueData struct {
	Broker      string `json:"brokerName"`
	Perm        int32  `json:"perm"`
	ReadQueues  int32  `json:"readQueueNums"`
	SysFlag     int32  `json:"topicSysFlag"`
	WriteQueues int32  `json:"writeQueueNums"`
}

// ClusterInfo answers GetClusterInfo.
type ClusterInfo struct {
	Brokers  map[string]BrokerData `json:"brokerAddrTable"`
	Clusters map[string][]string   `json:"clusterAddrTable"`
}

// TopicList answers GetTopicList.
type TopicList struct {
	Topics []string `json:"topicList"`
}

// ConsumerList answers GetConsumerList.
type ConsumerList struct {
	ClientIDs []string `json:"consumerIdList"`
}
