//go:build java

package differential

import . "github.com/raftmq/raftmq/internal/protocol"

var _ = subject("users", func(s *script) {
	user := req(GetUser, "username=$u")
	create := user.as(CreateUser).withBody(`{"username":"$u","password":"a-password","userType":"Normal"}`)
	update := user.as(UpdateUser).withBody(`{"username":"$u","userStatus":"disable"}`)
	s.ask("an unknown user", user).codes("users", Success, QueryNotFound)
	s.ask("update it", update).codes("codes of refusals", NoPermission, QueryNotFound)
	s.ask("create", create)
	s.ask("read it", user).differs("users", "*.password: a-password | (hidden)")
	s.ask("create it again", create).codes("users", NoPermission, Success)
	s.ask("with another password", create.replacing("a-password", "b-password")).codes("codes of refusals", NoPermission, SystemError)
	s.ask("disable", update)
	s.ask("list", req(ListUsers, "filter=$")).differs("users", "*.password: a-password | (hidden)")
	s.ask("no name", create.with("username=")).is(InvalidParameter)
	s.ask("no password", create.with("username=$v").withBody(`{"username":"$v"}`)).codes("codes of refusals", NoPermission, InvalidParameter)

	rights := req(GetACL, "subject=User:$u")
	grant := rights.as(CreateACL).withBody(`{"subject":"User:$u","policies":[{"policyType":"Custom","entries":[
		{"resource":"Topic:$t","actions":["Pub","Sub"],"sourceIps":[],"decision":"Allow"}]}]}`)
	s.ask("no rights", rights).differs("users", "body.subject: - | User:$u", "body.policies[0].*: - | *")
	s.ask("grant", grant)
	s.ask("deny", grant.as(UpdateACL).replacing("Topic:$t", "Group:$g").replacing(`"Pub",`, "").replacing("Allow", "Deny"))
	s.ask("read the rights", rights).differs("users", "*.sourceIps: - | []")
	s.ask("list them", req(ListACLs, "subjectFilter=$u")).differs("users", "*.sourceIps: - | []")
	s.ask("revoke one", rights.as(DeleteACL).with("resource=Topic:$t"))
	s.ask("one is left", rights).differs("users", "*.sourceIps: - | []")
	s.ask("by address", grant.replacing(`[]`, `["127.0.0.1"]`)).codes("users", Success, InvalidParameter)
	s.ask("on the cluster", grant.replacing("Topic:$t", "Cluster:DefaultCluster").replacing(`"Pub","Sub"`, `"Get"`)).codes("users", Success, InvalidParameter)
	s.ask("a default policy", grant.replacing("Custom", "Default")).codes("users", Success, InvalidParameter)
	s.ask("no decision", grant.replacing(`,"decision":"Allow"`, "")).codes("codes of refusals", NoPermission, InvalidParameter)
	s.ask("to an unknown user", grant.with("subject=User:$v").replacing("$u", "$v")).codes("codes of refusals", NoPermission, QueryNotFound)
	s.ask("delete the user", user.as(DeleteUser))
	s.ask("delete it again", user.as(DeleteUser))

	for _, code := range []int{PutPlainAccount, DeletePlainAccount, GetPlainACLVersion, PutPlainAllowList, GetPlainACL} {
		s.ask(RequestNames[code], req(code)).is(NotSupported)
	}
})
