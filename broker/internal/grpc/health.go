package grpc

import (
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	pb "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
)

// Anyone may ask about the node's health, so these are small.
const (
	maxHealthCalls        = 4 // for each connection
	maxHealthRequestBytes = 1024
	healthPoll            = 500 * time.Millisecond
)

// healthService is gRPC's standard one. It says what /readyz says.
func (s *Server) healthService() *grpc.ServiceDesc {
	method := func(name string, watches bool) grpc.StreamDesc {
		return grpc.StreamDesc{StreamName: name, ClientStreams: true, ServerStreams: true, Handler: func(_ any, stream grpc.ServerStream) error {
			return s.serveHealth(stream, watches)
		}}
	}
	return &grpc.ServiceDesc{ServiceName: health.Health_ServiceDesc.ServiceName, Streams: []grpc.StreamDesc{method("Check", false), method("Watch", true)}}
}

func (s *Server) serveHealth(stream grpc.ServerStream, watches bool) error {
	conn, err := s.connectionOf(stream.Context())
	if err != nil {
		return err
	}
	defer conn.healthCalls.Add(-1)
	if conn.healthCalls.Add(1) > maxHealthCalls {
		return status.Errorf(codes.ResourceExhausted, "a connection may make %d health checks at once", maxHealthCalls)
	}
	var request health.HealthCheckRequest
	stop := conn.watch(nil)
	size, err := nextSize(framesOf(stream))
	if err == nil && size <= maxHealthRequestBytes {
		err = decode(framesOf(stream), size, &request)
	}
	if stop(); err != nil || size > maxHealthRequestBytes {
		return status.Errorf(codes.InvalidArgument, "send one HealthCheckRequest of at most %d bytes", maxHealthRequestBytes)
	}
	poll := time.NewTicker(healthPoll)
	defer poll.Stop()
	for told := health.HealthCheckResponse_UNKNOWN; ; {
		state := s.health(request.Service)
		if state == health.HealthCheckResponse_SERVICE_UNKNOWN && !watches {
			return status.Errorf(codes.NotFound, "there is no service %.80q", request.Service)
		}
		if state != told {
			err = conn.send(stream, &health.HealthCheckResponse{Status: state}, streamWindow)
		}
		if told = state; err != nil || !watches || s.isStopping() {
			return err
		}
		select {
		case <-poll.C:
		case <-s.stopping:
		case <-stream.Context().Done():
			return nil
		}
	}
}

func (s *Server) health(service string) health.HealthCheckResponse_ServingStatus {
	switch {
	case service != "" && service != pb.MessagingService_ServiceDesc.ServiceName:
		return health.HealthCheckResponse_SERVICE_UNKNOWN
	case s.isStopping() || !s.services.TakesClients() || !s.services.InRoutes():
		return health.HealthCheckResponse_NOT_SERVING
	}
	return health.HealthCheckResponse_SERVING
}
