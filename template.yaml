AWSTemplateFormatVersion: "2010-09-09"
Description: Holds the bundles and templates of the flowless services in this account and region.

Resources:
  # CloudFormation picks the name, so that no stranger can claim it first. Nothing expires, since a
  # rollback needs the earlier bundles; `flowless destroy` removes a service's own.
  ArtifactBucket:
    Type: AWS::S3::Bucket
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      OwnershipControls:
        Rules:
          - ObjectOwnership: BucketOwnerEnforced
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true

Outputs:
  ArtifactBucket:
    Value: {Ref: ArtifactBucket}
  FlowlessFoundationVersion:
    Value: "1"
