AWSTemplateFormatVersion: "2010-09-09"
