package store

// SizeAt returns how many bytes a read of the record at an offset would allocate, without reading
// it. Nothing is verified, so for a wrong offset it is any number up to the largest record, or 0.
func (s *Reader) SizeAt(offset LogOffset) int {
	if s.enter() != nil {
		return 0
	}
	defer s.leave()
	return s.log.SizeAt(offset)
}
