package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

// APIError is an answer of raftmq's API other than 200.
type APIError struct {
	Status int
	Text   string
}

func (e *APIError) Error() string { return e.Text }

// API calls a route under api.Prefix, through a name server. body and into may be nil. An into of
// type *[]byte takes the answer as it is, and any other takes it as JSON.
func (c *Client) API(ctx context.Context, method, route string, body, into any) (err error) {
	request := NewRequest(protocol.CallAPI, "method", method, "uri", api.Prefix+route)
	if body != nil {
		if request.Body, err = json.Marshal(body); err != nil {
			return err
		}
	}
	// A change that got no answer may have been made, so it is not tried on another node.
	response, err := c.askNameServer(ctx, request, method == http.MethodGet)
	if err != nil {
		return ownRequestFailure(err)
	}
	status, err := intField(response, "status")
	if err == nil && status != http.StatusOK {
		var failure api.Failure
		err = json.Unmarshal(response.Body, &failure)
		return errors.Join(&APIError{int(status), failure.Error}, err)
	}
	if err != nil || into == nil {
		return err
	}
	if raw, isRaw := into.(*[]byte); isRaw {
		*raw = response.Body
		return nil
	}
	return json.Unmarshal(response.Body, into)
}

// unavailability reports whether a response is the API's 503, and whether that promises that nothing was changed.
func unavailability(response *transport.Command) (unavailable, unchanged bool) {
	if response == nil || response.Fields.Get("status") != strconv.Itoa(http.StatusServiceUnavailable) {
		return false, false
	}
	var failure api.Failure
	return true, json.Unmarshal(response.Body, &failure) == nil && failure.Unchanged
}

func ownRequestFailure(err error) error {
	if refusedWith(err, protocol.NotSupported) {
		return fmt.Errorf("this is not the name-server port of a raftmq node: %w", err)
	}
	return err
}
