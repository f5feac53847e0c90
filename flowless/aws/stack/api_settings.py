"""Authorizers, throttling and the custom domain, laid over the HTTP API's resources."""

from __future__ import annotations

import json
import math
from typing import Any

from flowless.aws.stack.builder import Stack, ref, sub
from flowless.aws.stack.routes import API, STAGE
from flowless.compiler import names
from flowless.language.aws_settings import Authorizer, Domain, Throttle
from flowless.language.problems import Problems

DOMAIN = "ApiDomain"


def add(stack: Stack) -> None:
    if API not in stack.resources:
        return
    aws, stage = stack.service.files.aws, stack.resources[STAGE]
    if aws.throttle:
        stage["Properties"]["DefaultRouteSettings"] = _limits(aws.throttle)
    for route in stack.description["routes"]:
        own = stack.service.functions[route["flow"]].aws
        properties = stack.resources[route["logicalId"]]["Properties"]
        # A browser sends no credentials with a preflight.
        authorizer = None if route.get("preflight") else own.authorizer
        route["authorizer"] = authorizer.type if authorizer else "none"
        properties.update(_authorization(stack, authorizer))
        if own.throttle and _limits(own.throttle) != (aws.throttle and _limits(aws.throttle)):
            stage["Properties"].setdefault("RouteSettings", {})[properties["RouteKey"]] = _limits(
                own.throttle
            )
            # API Gateway refuses settings for a route that does not exist yet.
            stage.setdefault("DependsOn", []).append(route["logicalId"])
    if aws.domain:
        _add_domain(stack, aws.domain)
    for function in stack.functions:
        if function.needs.routes.needs_url:
            url = stack.outputs["DomainUrl" if aws.domain else "ApiUrl"]
            stack.variables[function.name]["FLOWLESS_API_URL"] = url


def check(stack: Stack, problems: Problems) -> None:
    aws = stack.service.files.aws
    if aws.domain and API not in stack.resources:
        problems.add(aws.at("domain"), "a domain needs a flow with an http source")


def _limits(throttle: Throttle) -> dict[str, Any]:
    burst = throttle.burst or math.ceil(throttle.rate)
    return {"ThrottlingRateLimit": throttle.rate, "ThrottlingBurstLimit": burst}


def _authorization(stack: Stack, authorizer: Authorizer | None) -> dict[str, Any]:
    if authorizer is None or authorizer.type == "none":
        # Left out, an update would keep whatever the route had before.
        return {"AuthorizationType": "NONE"}
    if authorizer.type == "iam":
        return {"AuthorizationType": "AWS_IAM"}
    tokens = {"Issuer": authorizer.issuer, "Audience": authorizer.audience}
    logical_id = f"JwtAuthorizer{names.digest(json.dumps(tokens))}"
    stack.add(
        logical_id,
        "AWS::ApiGatewayV2::Authorizer",
        {
            "ApiId": ref(API),
            "Name": logical_id,
            "AuthorizerType": "JWT",
            "IdentitySource": ["$request.header.Authorization"],
            "JwtConfiguration": tokens,
        },
    )
    return {
        "AuthorizationType": "JWT",
        "AuthorizerId": ref(logical_id),
        "AuthorizationScopes": authorizer.scopes,
    }


def _add_domain(stack: Stack, domain: Domain) -> None:
    endpoint = {"CertificateArn": domain.certificate, "EndpointType": "REGIONAL", "SecurityPolicy": "TLS_1_2"}
    stack.add(
        DOMAIN,
        "AWS::ApiGatewayV2::DomainName",
        {"DomainName": domain.name, "DomainNameConfigurations": [endpoint]},
    )
    mapping = {"ApiId": ref(API), "DomainName": ref(DOMAIN), "Stage": ref(STAGE)}
    stack.add("ApiDomainMapping", "AWS::ApiGatewayV2::ApiMapping", mapping)
    target = {"Fn::GetAtt": [DOMAIN, "RegionalDomainName"]}
    if domain.hosted_zone:
        alias = {"DNSName": target, "HostedZoneId": {"Fn::GetAtt": [DOMAIN, "RegionalHostedZoneId"]}}
        record = {"HostedZoneId": domain.hosted_zone, "Name": domain.name, "Type": "A", "AliasTarget": alias}
        stack.add("ApiDomainRecord", "AWS::Route53::RecordSet", record)
    stack.outputs["DomainUrl"] = sub(f"https://${{{DOMAIN}}}")
    stack.outputs["DomainTarget"] = target
