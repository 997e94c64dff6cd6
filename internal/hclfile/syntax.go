package hclfile

// CheckSyntax reports the mistakes of form in HCL 2 text, and evaluates nothing.
func CheckSyntax(name string, text []byte) error {
	_, err := (&evaluation{sources: map[string][]byte{}}).parse(File{name, text})
	return err
}
