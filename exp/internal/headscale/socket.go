package headscale

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// CreateAPIKeyOnSocket makes an API key through the server's unix socket, which asks for none.
// The socket speaks gRPC in 0.29, and the REST API in later versions.
func CreateAPIKeyOnSocket(ctx context.Context, socket string, expiration time.Time) (string, error) {
	key, grpcErr := createOverGRPC(ctx, socket, expiration)
	if code := status.Code(grpcErr); code != codes.Unavailable && code != codes.Unimplemented {
		return key, grpcErr
	}
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}
	key, restErr := APIKeys{New("http://headscale", "", transport)}.Create(ctx, expiration)
	if restErr != nil {
		return "", fmt.Errorf("creating an API key on %s: %w", socket, errors.Join(grpcErr, restErr))
	}
	return key, nil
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
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var reply wrapperspb.StringValue
	err = conn.Invoke(ctx, "/headscale.v1.HeadscaleService/CreateApiKey", wrapperspb.Bytes(timestamp), &reply)
	return reply.GetValue(), err
}
