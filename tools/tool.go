package tools

import (
	"context"
	"reflect"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/sshmcp/sshmcp/tools/policy"
)

// tool is the one declaration of a tool.
type tool struct {
	name, description string
	effect            policy.Effect // on the host
	// For the annotations: it changes nothing here or there; it can destroy
	// something; a second call changes no more; it reaches no host.
	readOnly, destructive, idempotent, local bool
	// needsTarget refuses a call that names no host.
	needsTarget bool
	// queues is set if calls in one session must keep their order.
	queues bool

	arguments reflect.Type
	fields    []field
	run       func(ctx context.Context, c *call, arguments any) (reply, error)
}

// field is one argument. Its struct tags are json, help, required, and audit
// for a path. The names host, hosts, session, task_id and sudo are also read by
// handle, which resolves them and applies the limits.
type field struct {
	name, help, kind string
	required, path   bool
	index            []int
}

// target is the pair of arguments that says where a call works.
type target struct {
	Host    string `json:"host"    help:"Alias or [user@]hostname[:port]"`
	Session string `json:"session" help:"A session, in place of host"`
}

// declare completes a tool from its handler. ctx ends at --max-wait, when the
// client cancels, and when the call would wait for the person.
func declare[A any](t tool, handler func(ctx context.Context, c *call, arguments *A) (reply, error)) tool {
	t.arguments = reflect.TypeFor[A]()
	t.run = func(ctx context.Context, c *call, arguments any) (reply, error) {
		return handler(ctx, c, arguments.(*A))
	}
	for _, member := range reflect.VisibleFields(t.arguments) {
		if !member.Anonymous {
			_, required := member.Tag.Lookup("required")
			t.fields = append(t.fields, field{
				name: member.Tag.Get("json"), help: member.Tag.Get("help"), kind: jsonType(member.Type),
				required: required, path: member.Tag.Get("audit") == "path", index: member.Index,
			})
		}
	}
	return t
}

func jsonType(goType reflect.Type) string {
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	return map[reflect.Kind]string{
		reflect.String: "string", reflect.Bool: "boolean", reflect.Int: "integer", reflect.Int64: "integer",
		reflect.Float64: "number", reflect.Slice: "array",
	}[goType.Kind()]
}

// describe returns the tool as tools/list has it. Schemas are flat, with one
// type for each property, since some clients and models refuse anything more.
// mcp.WithInputSchema would give each pointer and list the second type "null".
func (t tool) describe() mcp.Tool {
	schema := mcp.ToolInputSchema{Type: "object", Properties: map[string]any{}}
	for _, f := range t.fields {
		property := map[string]any{"type": f.kind}
		if f.help != "" {
			property["description"] = f.help
		}
		if f.kind == "array" {
			property["items"] = map[string]any{"type": "string"}
		}
		if schema.Properties[f.name] = property; f.required {
			schema.Required = append(schema.Required, f.name)
		}
	}
	return mcp.Tool{Name: t.name, Description: t.description, InputSchema: schema, Annotations: mcp.ToolAnnotation{
		ReadOnlyHint: &t.readOnly, DestructiveHint: &t.destructive, IdempotentHint: &t.idempotent, OpenWorldHint: new(!t.local),
	}}
}
