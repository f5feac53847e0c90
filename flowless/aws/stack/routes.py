"""The service's HTTP API and its routes."""

from flowless.aws.stack.builder import Stack, arn_of, ref, sub
from flowless.aws.stack.naming import stack_name
from flowless.compiler import names
from flowless.compiler.paths import route_path
from flowless.compiler.service import Function

API = "HttpApi"
STAGE = "HttpApiStage"


def add(stack: Stack) -> None:
    functions = [function for function in stack.functions if function.needs.routes.routes]
    stack.description["routes"] = []
    if not functions:
        return
    name = stack_name(stack.service.name, stack.service.stage)
    stack.add(API, "AWS::ApiGatewayV2::Api", {"Name": name, "ProtocolType": "HTTP"})
    stack.add(
        STAGE, "AWS::ApiGatewayV2::Stage", {"ApiId": ref(API), "StageName": "$default", "AutoDeploy": True}
    )
    stack.outputs["ApiId"] = ref(API)
    stack.outputs["ApiUrl"] = {"Fn::GetAtt": [API, "ApiEndpoint"]}
    for function in functions:
        _add_routes(stack, function)


def _add_routes(stack: Stack, function: Function) -> None:
    target = arn_of(function.logical_id)
    integration = stack.add(
        names.logical_id("Integration", function.name),
        "AWS::ApiGatewayV2::Integration",
        {
            "ApiId": ref(API),
            "IntegrationType": "AWS_PROXY",
            "IntegrationUri": target,
            "PayloadFormatVersion": "2.0",
        },
    )
    permission = stack.add(
        names.logical_id("ApiPermission", function.name),
        "AWS::Lambda::Permission",
        {
            "Action": "lambda:InvokeFunction",
            "FunctionName": target,
            "Principal": "apigateway.amazonaws.com",
            "SourceArn": sub(
                f"arn:${{AWS::Partition}}:execute-api:${{AWS::Region}}:${{AWS::AccountId}}:${{{API}}}/*/*"
            ),
        },
    )
    for route in function.needs.routes.routes:
        # The id holds neither the flow nor the variables' names. A new resource is made before the old
        # one goes, and the gateway would refuse it as a duplicate.
        logical_id = stack.add(
            names.logical_id("Route", f"{route.method} {route_path(route.shape)}"),
            "AWS::ApiGatewayV2::Route",
            {"ApiId": ref(API), "RouteKey": route.key, "Target": sub(f"integrations/${{{integration}}}")},
            DependsOn=[permission],
        )
        entry = {"method": route.method, "path": route.path, "flow": route.flow, "logicalId": logical_id}
        marks = {"preflight": route.is_preflight, "fallback": bool(route.allow)}
        stack.description["routes"].append(entry | {mark: True for mark, is_set in marks.items() if is_set})
