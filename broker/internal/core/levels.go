package core

// The feature levels from which the FSM keeps these things. Below them the broker does without.
const (
	// historiesLevel has the readers of each topic, by which an offset of another history is caught.
	historiesLevel = 2
	// startsLevel has where each consumer group begins a topic.
	startsLevel = 2
	// topicSettingsLevel has a topic's longer retention, and its queues that are left to drain.
	topicSettingsLevel = 2
	// notesLevel has those of a consumer group's settings that only tools read.
	notesLevel = 2
	// lockAddressLevel has the address of a lock's holder.
	lockAddressLevel = 2
)
