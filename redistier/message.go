package redistier

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/xfetch/xfetch/internal/tier"
)

// The first byte of a message on the namespace's channel.
const (
	keyMessage    = 'k' // sender, then the key's name in hex
	tagMessage    = 't' // sender, then the tag
	clearMessage  = 'c' // sender, then any naming whose nodes are spared
	noticeMessage = 's' // see notice
)

// A sender takes 16 bytes: a node's ID, and in hex the low 24 bits of the message's number in the journal.
const (
	nodeBytes   = 10
	senderBytes = 16
	numberMask  = 1<<24 - 1
)

// newNodeID begins with a plus, by which nodes of the last release know a numbered message.
func newNodeID() string {
	var random [nodeBytes]byte
	_, _ = rand.Read(random[:]) // it never fails
	return ("+" + base64.RawURLEncoding.EncodeToString(random[:]))[:nodeBytes]
}

// hear acts on a message, and passes over any that it does not understand. It returns
// the sender of an invalidation.
func (s *session) hear(message string) (sender string) {
	if len(message) <= senderBytes {
		return ""
	}
	sender, subject := message[1:1+senderBytes], message[1+senderBytes:]
	apply := func(inv tier.Invalidation) {
		if sender[:nodeBytes] != s.node { // this node applied its own before it sent them
			s.member.Invalidate(inv)
			s.member.Counts.Invalidations.Add(1)
		}
	}
	switch message[0] {
	case keyMessage:
		if name, ok := parseName(subject); ok {
			apply(tier.Invalidation{Scope: tier.OneKey, Name: name})
			s.loads.wake(name, lookAgain)
		}
	case tagMessage:
		apply(tier.Invalidation{Scope: tier.SomeTags, Tags: []string{subject}})
	case clearMessage:
		if subject != s.naming {
			apply(tier.Invalidation{Scope: tier.AllKeys})
			s.loads.wakeAll()
		}
	case noticeMessage:
		if name, n := parseNotice(message[1:]); n != nil {
			s.loads.wake(name, n)
		}
		return ""
	default:
		return ""
	}
	return sender
}

func parseName(text string) (name tier.Name, ok bool) {
	raw, err := hex.DecodeString(text)
	return name, copy(name[:], raw) == len(name) && err == nil
}

// notice tells the nodes that wait for a lock how its load ended. A small value
// comes with it, to save each of them a round trip.
type notice struct {
	lock         string
	outcome      string // value, unkept, pass or retry
	born, expiry int64
	data         string
}

var lookAgain = &notice{outcome: "retry"}

func parseNotice(text string) (tier.Name, *notice) {
	fields := strings.SplitN(text, " ", 6)
	name, ok := parseName(fields[0])
	if !ok || len(fields) < 6 {
		return name, nil
	}
	born, badBorn := strconv.ParseInt(fields[3], 10, 64)
	expiry, badExpiry := strconv.ParseInt(fields[4], 10, 64)
	if badBorn != nil || badExpiry != nil {
		return name, nil
	}
	return name, &notice{lock: fields[1], outcome: fields[2], born: born, expiry: expiry, data: fields[5]}
}
