package check

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/raftmq/raftmq/tools/check/history"
)

const longestFiller = 2000

// letters is the random text from which all bodies are cut.
var letters = func() []byte {
	random, text := rand.New(rand.NewPCG(1, 1)), make([]byte, 32*longestFiller)
	for i := range text {
		text[i] = byte('a' + random.IntN(26))
	}
	return text
}()

func filler(m history.Message) []byte {
	random := rand.NewPCG(uint64(m.Producer), uint64(m.Number))
	return letters[random.Uint64()%uint64(len(letters)-longestFiller):][:random.Uint64()%longestFiller]
}

// bodyOf returns a message's name and up to 2 KB that follow from it, so that a reader can check every byte.
func bodyOf(m history.Message) []byte {
	return fmt.Appendf(nil, "%d.%d %s", m.Producer, m.Number, filler(m))
}

// recognize is the inverse of bodyOf.
func recognize(body []byte) (m history.Message, intact bool) {
	name, rest, named := bytes.Cut(body, []byte(" "))
	producer, number, _ := bytes.Cut(name, []byte("."))
	var badProducer, badNumber error
	m.Producer, badProducer = strconv.Atoi(string(producer))
	m.Number, badNumber = strconv.Atoi(string(number))
	return m, named && badProducer == nil && badNumber == nil && bytes.Equal(rest, filler(m))
}
