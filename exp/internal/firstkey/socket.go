package firstkey

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// requestTimeout ends a request to a server that hangs, so that the next round tries again.
const requestTimeout = 30 * time.Second

// CreateOnSocket creates an API key through the server's unix socket, which asks for none.
// The socket speaks gRPC in 0.29, and the REST API in later versions.
func CreateOnSocket(ctx context.Context, socket string, expiration time.Time) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	key, grpcErr := createOverGRPC(ctx, socket, expiration)
	if code := status.Code(grpcErr); code != codes.Unavailable && code != codes.Unimplemented {
		return key, grpcErr
	}
	key, restErr := createOverREST(ctx, socket, expiration)
	if restErr != nil {
		return "", fmt.Errorf("creating an API key on %s: %w", socket, errors.Join(grpcErr, restErr))
	}
	return key, nil
}

// createOverREST does without the manager's client, which would link controller-runtime into the agent.
func createOverREST(ctx context.Context, socket string, expiration time.Time) (string, error) {
	body := fmt.Sprintf(`{"expiration": %q}`, expiration.Format(time.RFC3339Nano))
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://headscale/api/v1/apikey", strings.NewReader(body)) // Fails only for a bad URL.
	req.Header.Set("Content-Type", "application/json")
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}
	resp, err := (&http.Transport{DisableKeepAlives: true, DialContext: dial}).RoundTrip(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	var reply struct{ APIKey, Detail string }
	if json.NewDecoder(resp.Body).Decode(&reply) != nil || reply.APIKey == "" {
		return "", fmt.Errorf("the reply has status %d and no key: %q", resp.StatusCode, reply.Detail)
	}
	return reply.APIKey, nil
}

// createOverGRPC does without Headscale's generated code. Request and reply have one length-delimited field
// numbered 1 each, so on the wire they equal protobuf's wrapper types.
func createOverGRPC(ctx context.Context, socket string, expiration time.Time) (string, error) {
	conn, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	timestamp, err := proto.Marshal(timestamppb.New(expiration))
	if err != nil {
		return "", err
	}
	var reply wrapperspb.StringValue
	err = conn.Invoke(ctx, "/headscale.v1.HeadscaleService/CreateApiKey", wrapperspb.Bytes(timestamp), &reply)
	return reply.GetValue(), err
}
