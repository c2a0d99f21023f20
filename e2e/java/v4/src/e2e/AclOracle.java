package e2e;

import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.JSONObject;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.rocketmq.acl.common.AclException;
import org.apache.rocketmq.acl.plain.PlainAccessValidator;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;

/** Prints what a 4.9 broker with the conf/plain_acl.yml of a folder decides for each signed request in its requests.json. */
public final class AclOracle {
    public static void main(String[] args) throws Exception {
        System.setProperty("rocketmq.home.dir", args[0]);
        PlainAccessValidator validator = new PlainAccessValidator();
        for (JSONObject given : JSON.parseArray(Files.readString(Path.of(args[0], "requests.json")), JSONObject.class)) {
            RemotingCommand request = RemotingCommand.createRequestCommand(given.getIntValue("code"), null);
            given.getJSONObject("fields").forEach((key, value) -> request.addExtField(key, value.toString()));
            request.setBody(given.getBytes("body"));
            try {
                validator.validate(validator.parse(request, "127.0.0.1:1"));
                System.out.println("DECISION allowed");
            } catch (AclException denial) {
                System.out.println("DECISION " + denial.getMessage());
            }
        }
        System.exit(0); // the validator watches its file for ever
    }
}
