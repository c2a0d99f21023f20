package protocol

// LockRequest is the body of a request to lock or unlock queues.
type LockRequest struct {
	Group  string  `json:"consumerGroup"`
	Client string  `json:"clientId"`
	Queues []Queue `json:"mqSet"`
}

// LockedQueues is the answer to a request to lock queues.
type LockedQueues struct {
	Queues []Queue `json:"lockOKMQSet"`
}
