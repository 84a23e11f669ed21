package rescue

import "context"

// PowerOff switches off the rescue system with that boot ID. It fails in any other system, so it may be repeated.
func (s *Session) PowerOff(ctx context.Context, bootID string) error {
	_, err := s.run(ctx, "poweroff", nil, bootID)
	return err
}
